# Cordons nothing, and shows what would block. Set stage to Drain when the time comes.
apiVersion: drydock.dev/v1alpha1
kind: NodeMaintenance
metadata:
  name: worker-5-firmware
spec:
  nodeName: worker-5
  reason: firmware update next week
  stage: Planned
