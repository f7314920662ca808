- name: Leave maintenance
  delegate_to: "{{ drydock_delegate_to }}"
  become: false
  module_defaults:
    group/kubernetes.core.k8s:
      kubeconfig: "{{ drydock_kubeconfig | default(omit) }}"
      context: "{{ drydock_context | default(omit) }}"
      api_version: drydock.dev/v1alpha1
      kind: NodeMaintenance
  vars:
    drydock_leave_name: "{{ drydock_node }}.{{ drydock_requestor }}"
  block:
    # Set only now, so that a claim that is withdrawn does not wait for a reboot that nobody began.
    - name: Say what the return waits for
      kubernetes.core.k8s:
        name: "{{ drydock_leave_name }}"
        state: patched
        merge_type: merge
        definition:
          spec:
            returnWhen: "{{ drydock_return_when }}"
      when: drydock_return_when | length > 0

    - name: Delete the claim and wait until the node is back
      kubernetes.core.k8s:
        name: "{{ drydock_leave_name }}"
        state: absent
        wait: true
        wait_sleep: 1
        wait_timeout: "{{ drydock_return_timeout }}"
  rescue:
    - name: Read what the claim waits for
      kubernetes.core.k8s_info:
        name: "{{ drydock_leave_name }}"
      register: drydock_leave_read

    - name: Fail, with the node still out of service
      ansible.builtin.fail:
        msg: >-
          Node {{ drydock_node }} did not come back: {{ ansible_failed_result.msg }}.
          {{ drydock_leave_read.resources[0].status.conditions | default([]) | selectattr('type', '==', 'Ready')
             | selectattr('reason', '==', 'Returning') | map(attribute='message') | first
             | default('Check that the drydock operator is running.') }}
