# A task keeps its fork for as long as it waits. If queued hosts had all the forks, the hosts ahead of them could never
# finish and free a slot. So where forks are short, each look is a task of its own.
- name: Read the claim
  kubernetes.core.k8s_info:
    name: "{{ drydock_enter_name }}"
  register: drydock_enter_read
  until: drydock_enter_verdict != 'Waiting' or ansible_play_batch | length > ansible_forks
  retries: "{{ drydock_timeout | int + 1 }}"
  delay: 2
  # The API server may be away while its own node reboots. The verdict has the deadline.
  failed_when: false

# Ansible has no loop of tasks with an exit, and fails on deep includes. Two includes at each of 18 levels allow
# half a million looks.
- name: Keep following the claim
  ansible.builtin.include_tasks: again.yml
  when: drydock_enter_verdict == 'Waiting' and drydock_enter_depth | int < 18
