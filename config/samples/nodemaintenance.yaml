# Drains worker-3. Wait with `kubectl wait --for=condition=Ready nm/worker-3`; delete the claim to give the node back.
apiVersion: drydock.dev/v1alpha1
kind: NodeMaintenance
metadata:
  name: worker-3
spec:
  nodeName: worker-3
  reason: replace a disk
