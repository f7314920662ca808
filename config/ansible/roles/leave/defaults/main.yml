drydock_node: "{{ inventory_hostname }}"
drydock_requestor: ansible
drydock_return_when: {}
drydock_return_timeout: 1800
drydock_delegate_to: localhost
