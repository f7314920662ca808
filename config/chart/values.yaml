image:
  # No image is published. Build one with `make image`, push it to your registry, and name it here.
  repository: localhost/drydock
  # Default: the chart's appVersion.
  tag: ""
  # As sha256:HEX. It takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One acts; the others stand by with warm caches.
replicas: 2

# The clouds that Machines may call: any of aws, gce, azure and redfish.
providers: []
logs:
  # text or json
  format: json
  # error, warn, info or debug
  level: info
# Further flags of `drydock run`, and its environment.
extraArgs: []
env: []
envFrom: []
volumes: []
volumeMounts: []

crds:
  # Install and upgrade the CRDs with the release. Uninstalling it never deletes them.
  install: true

serviceAccount:
  # For workload identity, such as eks.amazonaws.com/role-arn.
  annotations: {}

resources:
  requests: {cpu: 20m, memory: 64Mi}
  limits: {memory: 512Mi}

podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
affinity: {}
# One that tolerates a cordon is refused: the operator would come back to the node that it is draining.
tolerations: []
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}

# Of /metrics, /healthz and /readyz.
port: 8080

monitoring:
  # These two need the Prometheus Operator's CRDs.
  podMonitor: false
  alerts: false
  # A ConfigMap that Grafana's dashboard sidecar picks up.
  dashboard: false
  # Added to all three, for your Prometheus to select them by.
  labels: {}
