argument_specs:
  main:
    short_description: Give a node back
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
      drydock_return_when:
        description: The claim's spec.returnWhen.
        type: dict
        default: {}
        options:
          rebooted:
            description: Wait until the node has rebooted and is Ready.
            type: bool
          kubeletVersion:
            description: Wait until the node is Ready with this kubelet version.
      drydock_return_timeout:
        description: Seconds to wait for the node to return.
        type: int
        default: 1800
