# An operator that has stopped leaves Ready as it was. One that answers a second, Planned claim on the node is at work,
# and has by then brought the first up to date.
- name: Check that an operator answers
  block:
    - name: Wait for the operator to answer a Planned claim
      kubernetes.core.k8s:
        name: "{{ drydock_enter_name }}.probe"
        definition:
          spec:
            nodeName: "{{ drydock_node }}"
            stage: Planned
            reason: Checks that an operator answers. Safe to delete.
        wait: true
        wait_condition: {type: Ready, status: "False"}
        wait_sleep: 1
        wait_timeout: "{{ drydock_operator_timeout }}"
      changed_when: false
  rescue:
    - name: Refuse a Ready that nobody stands behind
      ansible.builtin.fail:
        msg: >-
          Node {{ drydock_node }} was Ready earlier, but no drydock operator answers to confirm it:
          {{ ansible_failed_result.msg }}
  always:
    - name: Remove the Planned claim
      kubernetes.core.k8s:
        name: "{{ drydock_enter_name }}.probe"
        state: absent
      changed_when: false
