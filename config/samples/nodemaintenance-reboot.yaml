# Lets CI runners finish, gives up after an hour, and keeps the node cordoned until it has really rebooted.
apiVersion: drydock.dev/v1alpha1
kind: NodeMaintenance
metadata:
  name: worker-4-kernel
spec:
  nodeName: worker-4
  reason: kernel upgrade
  requestor: platform-team
  drain:
    emptyDir: Evict
    timeout: 1h
    onTimeout: Release
    rules:
    - namespaces: [ci]
      podSelector: {matchLabels: {app: runner}}
      action: Wait
  returnWhen:
    rebooted: true
