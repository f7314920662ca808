- name: Go down a level
  ansible.builtin.set_fact:
    drydock_enter_depth: "{{ drydock_enter_depth | int + 1 }}"

- name: Look again
  ansible.builtin.include_tasks: wait.yml

- name: Look once more
  ansible.builtin.include_tasks: wait.yml
  when: drydock_enter_verdict == 'Waiting'

- name: Go up a level
  ansible.builtin.set_fact:
    drydock_enter_depth: "{{ drydock_enter_depth | int - 1 }}"
