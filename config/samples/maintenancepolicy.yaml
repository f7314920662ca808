# At most two GPU nodes are out, all in one zone, and they start only on weekend nights.
apiVersion: drydock.dev/v1alpha1
kind: MaintenancePolicy
metadata:
  name: gpu
spec:
  nodeSelector: {matchLabels: {pool: gpu}}
  maxUnavailable: 2
  topologyKey: topology.kubernetes.io/zone
  windows:
  - {days: [Sat, Sun], start: "22:00", end: "04:00", timeZone: Europe/Berlin}
  forbidForce: true
  drain:
    timeout: 2h
