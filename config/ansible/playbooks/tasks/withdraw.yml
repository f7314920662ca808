- name: Withdraw this play's queued claims
  delegate_to: "{{ drydock_delegate_to | default('localhost') }}"
  become: false
  module_defaults:
    group/kubernetes.core.k8s:
      kubeconfig: "{{ drydock_kubeconfig | default(omit) }}"
      context: "{{ drydock_context | default(omit) }}"
      api_version: drydock.dev/v1alpha1
      kind: NodeMaintenance
  block:
    - name: List the claims
      kubernetes.core.k8s_info:
      register: upgrade_claims
      # The failure to report is the one that led here.
      failed_when: false

    - name: Delete those that have not been admitted
      kubernetes.core.k8s:
        name: "{{ item.metadata.name }}"
        state: absent
      loop: >-
        {{ upgrade_claims.resources | default([]) | rejectattr('status.admission', 'defined')
           | selectattr('metadata.uid', 'in', ours) | list }}
      loop_control:
        label: "{{ item.metadata.name }}"
      vars:
        ours: >-
          {{ ansible_play_batch | map('extract', hostvars)
             | map(attribute='drydock_enter_applied.result.metadata.uid', default='') | list }}
      failed_when: false
