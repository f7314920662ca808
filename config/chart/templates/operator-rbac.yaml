# docs/security.md gives the reason for each rule.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "drydock.metadata" . | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: drydock
  labels:
    {{- include "drydock.labels" . | nindent 4 }}
rules:
- {apiGroups: [drydock.dev], resources: [nodemaintenances, maintenancepolicies, machines], verbs: [list, watch]}
- {apiGroups: [drydock.dev], resources: [nodemaintenances/status, maintenancepolicies/status, machines/status], verbs: [patch]}
- {apiGroups: [drydock.dev], resources: [nodemaintenances, machines], verbs: [patch]}
- {apiGroups: [drydock.dev], resources: [nodemaintenances], verbs: [create, delete]}
- {apiGroups: [""], resources: [nodes, pods], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [nodes, nodes/status], verbs: [patch]}
- {apiGroups: [""], resources: [nodes], verbs: [delete]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [""], resources: [pods], verbs: [patch]}
- {apiGroups: [""], resources: [pods], verbs: [delete]}
- {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
- {apiGroups: [""], resources: [services], verbs: [list, watch]}
- {apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [list, watch]}
- {apiGroups: [""], resources: [resourcequotas], verbs: [list]}
- {apiGroups: [""], resources: [events], verbs: [create, list, watch]}
- {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [list, watch]}
- {apiGroups: [apps], resources: [deployments], verbs: [get]}
- {apiGroups: [batch], resources: [jobs], verbs: [list, watch]}
- {apiGroups: [apps], resources: [replicasets/finalizers], verbs: [update]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
- {apiGroups: [networking.k8s.io], resources: [networkpolicies], verbs: [list, watch]}
- {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [list, watch, delete]}
- {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [list, watch]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [list]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], resourceNames: [machines.drydock.dev], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: drydock
  labels:
    {{- include "drydock.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: drydock}
{{ include "drydock.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "drydock.metadata" . | nindent 2 }}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [drydock], verbs: [get, update]}
- {apiGroups: [""], resources: [secrets], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "drydock.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: drydock}
{{ include "drydock.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: drydock
  namespace: kube-node-lease
  labels:
    {{- include "drydock.labels" . | nindent 4 }}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: drydock
  namespace: kube-node-lease
  labels:
    {{- include "drydock.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: drydock}
{{ include "drydock.subjects" . }}
