- name: Enter maintenance
  delegate_to: "{{ drydock_delegate_to }}"
  become: false
  module_defaults:
    group/kubernetes.core.k8s:
      kubeconfig: "{{ drydock_kubeconfig | default(omit) }}"
      context: "{{ drydock_context | default(omit) }}"
      api_version: drydock.dev/v1alpha1
      kind: NodeMaintenance
  block:
    - name: Look up the node
      kubernetes.core.k8s_info:
        api_version: v1
        kind: Node
        name: "{{ drydock_node }}"
      register: drydock_enter_node

    - name: Refuse a node that does not exist
      ansible.builtin.fail:
        msg: "Node '{{ drydock_node }}' not found. Set drydock_node to its name in kubectl get nodes."
      when: drydock_node not in drydock_enter_node.resources | map(attribute='metadata.name')

    # A deleted claim cannot be revived. One that waits for nothing is gone in a moment.
    - name: Look for an earlier claim that is still returning
      kubernetes.core.k8s_info:
        name: "{{ drydock_enter_name }}"
      register: drydock_enter_earlier
      until: >-
        drydock_enter_returning | length == 0 or drydock_enter_awaited | length > 0
        or drydock_enter_earlier.attempts | default(0) > drydock_operator_timeout | int
      retries: "{{ drydock_operator_timeout | int + 1 }}"
      delay: 1

    - name: Refuse a node that has not come back from earlier work
      ansible.builtin.fail:
        msg: >-
          Node {{ drydock_node }} is still returning from an earlier run, and cannot be claimed until it is back.
          {{ drydock_enter_awaited or 'Check that the drydock operator is running.' }}
      when: drydock_enter_returning | length > 0

    - name: Claim the node
      kubernetes.core.k8s:
        name: "{{ drydock_enter_name }}"
        apply: true
        definition:
          spec:
            nodeName: "{{ drydock_node }}"
            requestor: "{{ drydock_requestor }}"
            reason: "{{ drydock_reason }}"
            drain: "{{ drydock_drain }}"
      register: drydock_enter_applied

    - name: Wait until it may be rebooted
      when: not ansible_check_mode
      block:
        - name: Start the clock
          ansible.builtin.set_fact:
            drydock_enter_began: "{{ now().timestamp() }}"
            drydock_enter_depth: 0

        - name: Have an earlier run's Ready checked again
          ansible.builtin.include_tasks: probe.yml
          when: drydock_enter_applied.result.status.phase | default('') == 'Ready'

        - name: Follow the claim
          ansible.builtin.include_tasks: wait.yml

        - name: Withdraw a claim that never got its turn, so that it cannot drain the node later
          kubernetes.core.k8s:
            name: "{{ drydock_enter_name }}"
            state: absent
          when:
            - drydock_enter_verdict != 'Ready'
            - drydock_enter_claim | length > 0
            - drydock_enter_status.admission is not defined

        - name: Fail unless the node is Ready
          ansible.builtin.fail:
            msg: "{{ ['Node ' ~ drydock_node ~ ' is not drained: ' ~ drydock_enter_verdict ~ '.'] + drydock_enter_findings }}"
          when: drydock_enter_verdict != 'Ready'
