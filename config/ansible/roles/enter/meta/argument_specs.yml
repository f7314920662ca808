argument_specs:
  main:
    short_description: Take a node out of service, and wait until it may be rebooted
    options:
      drydock_node:
        description: The name of the Node. By default, the inventory hostname.
      drydock_requestor:
        description: Who holds the claim, in lower-case letters, digits and hyphens. The claim is named NODE.REQUESTOR.
        default: ansible
      drydock_delegate_to:
        description: The host that talks to the API server.
        default: localhost
      drydock_kubeconfig:
        description: The kubeconfig on that host, as a path or a dictionary.
        type: raw
      drydock_context:
        description: The kubeconfig context.
      drydock_reason:
        description: Why, for whoever finds the node out of service.
      drydock_drain:
        description: The claim's spec.drain.
        type: dict
        default: {}
      drydock_timeout:
        description: Seconds to wait for the queue and the drain together.
        type: int
        default: 3600
      drydock_operator_timeout:
        description: Seconds to wait for a first answer from the operator.
        type: int
        default: 45
      drydock_give_up:
        description: Stop waiting and fail. An expression over other hosts' facts sees them as of the start of each task.
        type: bool
        default: false
