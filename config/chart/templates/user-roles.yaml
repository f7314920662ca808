{{- define "drydock.reading" -}}
- {apiGroups: [drydock.dev], resources: [nodemaintenances, maintenancepolicies, machines], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [nodes, pods, namespaces, services, persistentvolumeclaims, persistentvolumes, resourcequotas, events], verbs: [get, list, watch]}
- {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [get, list, watch]}
- {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch]}
- {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [get, list, watch]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [list]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [get, list, watch]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [get, list, watch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [drydock], verbs: [get, list, watch]}
{{- end }}
{{- /* For people and their scripts. None is bound, and none joins the built-in view, edit or admin. */}}
{{- $writes := dict "viewer" list "maintainer" (list "nodemaintenances") "admin" (list "nodemaintenances" "maintenancepolicies" "machines") }}
{{- range $role, $resources := $writes }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: drydock-{{ $role }}
  labels:
    {{- include "drydock.labels" $ | nindent 4 }}
rules:
{{ include "drydock.reading" $ }}
{{- with $resources }}
- {apiGroups: [drydock.dev], resources: [{{ join ", " . }}], verbs: [create, update, patch, delete]}
{{- end }}
{{- if eq $role "admin" }}
- {apiGroups: [""], resources: [nodes], verbs: [patch]}
{{- end }}
{{- end }}
