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
