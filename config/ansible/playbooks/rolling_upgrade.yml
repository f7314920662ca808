# ansible-playbook -i inventory drydock.maintenance.rolling_upgrade -e pool=workers -e upgrade_tasks=$PWD/upgrade.yml
- name: Upgrade a pool, as many nodes at once as its MaintenancePolicy allows
  hosts: "{{ pool }}"
  gather_facts: false
  # With the default strategy, hosts that are Ready would wait for those in the queue, which wait for them.
  strategy: free
  # A larger batch works too, but its hosts take turns at the forks.
  serial: "{{ batch | default(ansible_forks) }}"
  vars:
    drydock_reason: rolling upgrade
    # The free strategy has no any_errors_fatal.
    failed_hosts: "{{ ansible_play_hosts_all | map('extract', hostvars) | selectattr('upgrade_failed', 'defined') | map(attribute='inventory_hostname') | list }}"
    drydock_give_up: "{{ failed_hosts | length > 0 }}"
  tasks:
    - name: Start no more hosts after a failure
      ansible.builtin.fail:
        msg: "Not started, because {{ failed_hosts | join(', ') }} failed."
      when: failed_hosts | length > 0

    - name: Upgrade the host
      block:
        - name: Take the node out of service
          ansible.builtin.include_role:
            name: drydock.maintenance.enter

        - name: Decide whether to go on
          ansible.builtin.set_fact:
            upgrade_started: "{{ failed_hosts | length == 0 }}"

        - name: Do the work
          ansible.builtin.include_tasks: "{{ upgrade_tasks | default('tasks/upgrade_and_reboot.yml') }}"
          when: upgrade_started | bool

        - name: Give the node back
          ansible.builtin.include_role:
            name: drydock.maintenance.leave
          vars:
            drydock_return_when: "{{ return_when | default({}) if upgrade_started | bool else {} }}"
      rescue:
        - name: Tell the other hosts
          ansible.builtin.set_fact:
            upgrade_failed: true
            upgrade_failure: "The task '{{ ansible_failed_task.name }}' failed, as shown above."

        - name: Withdraw the claims that are still queued
          ansible.builtin.include_tasks: tasks/withdraw.yml
          when: not ansible_check_mode

        - name: Fail, and keep the node as it is
          ansible.builtin.fail:
            msg: "{{ upgrade_failure }}"
