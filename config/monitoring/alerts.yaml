# Prometheus alerting rules. They assume one cluster for each Prometheus. docs/monitoring.md says what to do about each.
groups:
- name: drydock
  rules:
  - alert: DrydockHasNoLeader
    expr: absent(drydock_leader == 1)
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: No drydock replica is acting, so no node is drained or given back.
      description: Look at the operator's pods and logs, and check that Prometheus scrapes them.
  - alert: DrydockHasSeveralLeaders
    expr: sum(drydock_leader) > 1
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: "{{ $value }} copies of drydock are acting, and together they can exceed a policy's limit."
      description: Look for a copy in another namespace, or one with --leader-elect=false.
  - alert: DrydockCacheStale
    expr: max by (instance) (drydock_cache_age_seconds) > 30
    for: 2m
    labels: {severity: warning}
    annotations:
      summary: "drydock at {{ $labels.instance }} cannot watch the cluster, and decides nothing until it can."
      description: Its /readyz names the kind, and its log the cause.
  - alert: DrydockApiErrors
    expr: sum by (code) (rate(drydock_api_errors_total[5m])) > 0.1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "drydock's calls to the API server keep failing ({{ $labels.code }})."
      description: 403 is a missing permission, 500 often a webhook, and timeout or connection the network.
  - alert: DrydockMaintenanceStalled
    expr: max by (phase) (drydock_stalled_claims) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} NodeMaintenances in phase {{ $labels.phase }} need a person."
      description: "`drydock status` shows each blocker and its remedy."
  - alert: DrydockNodeLeftOut
    expr: max(drydock_claims{phase=~"Ready|Returning"}) > 0
    for: 24h
    labels: {severity: info}
    annotations:
      summary: Some node has been out of service at every moment of the last day.
      description: Unless a long roll is under way, look for a forgotten claim with `drydock status`.
  - alert: DrydockMachineStalled
    expr: max by (phase) (drydock_stalled_machines) > 0
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} Machines in phase {{ $labels.phase }} need a person."
      description: "`kubectl describe machines.drydock.dev` gives the cause and the remedy."
  - alert: DrydockProviderErrors
    expr: sum by (provider) (increase(drydock_cloud_errors_total[10m])) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: "drydock's calls to {{ $labels.provider }} keep failing."
      description: Check the operator's credentials and the provider's quotas.
  - alert: DrydockNodeCannotStartPods
    expr: max(drydock_start_failure_nodes) > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} nodes cannot create sandboxes or containers that work elsewhere."
      description: "`drydock status` names the nodes and the last error."
  - alert: DrydockPodsCannotStartAnywhere
    expr: max(drydock_start_guard_braked) > 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: Pods fail to start across the cluster, so the start guard only reports them.
      description: Check the network plugin and the container runtime. `drydock status` shows the last errors.
