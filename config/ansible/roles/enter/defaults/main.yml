drydock_node: "{{ inventory_hostname }}"
drydock_requestor: ansible
drydock_reason: ""
drydock_drain: {}
drydock_timeout: 3600
drydock_operator_timeout: 45
drydock_delegate_to: localhost
drydock_give_up: false
