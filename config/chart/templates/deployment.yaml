{{- if regexMatch "--leader-elect|DRYDOCK_LEADER_ELECT" (toJson (list .Values.extraArgs .Values.env)) }}
{{- fail "leader election cannot be set in extraArgs or env: without it two replicas would both act, and even one is two during an upgrade" }}
{{- end }}
{{- range .Values.tolerations }}
{{- if and (has (.key | default "") (list "" "node.kubernetes.io/unschedulable")) (has (.effect | default "") (list "" "NoSchedule")) }}
{{- fail "tolerations: one of them tolerates a cordon, so the operator would return to the node that it drains. Name the taints' keys" }}
{{- end }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "drydock.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "drydock.selector" . | nindent 6 }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels:
        {{- merge (include "drydock.labels" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: drydock
      enableServiceLinks: false
      nodeSelector:
        {{- merge (dict "kubernetes.io/os" "linux") .Values.nodeSelector | toYaml | nindent 8 }}
      # Cordoned nodes don't count, so the replicas share a node when only one is left.
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: DoNotSchedule
        nodeTaintsPolicy: Honor
        matchLabelKeys: [pod-template-hash]
        labelSelector:
          matchLabels:
            {{- include "drydock.selector" . | nindent 12 }}
      {{- range $field := list "imagePullSecrets" "priorityClassName" "affinity" "tolerations" "volumes" }}
      {{- if get $.Values $field }}
      {{- pick $.Values $field | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
      - name: drydock
        image: {{ include "drydock.image" . | quote }}
        imagePullPolicy: {{ .Values.image.pullPolicy }}
        args:
        - run
        - --listen=:{{ .Values.port }}
        - --log-format={{ .Values.logs.format }}
        - --log-level={{ .Values.logs.level }}
        {{- with .Values.providers }}
        - --providers={{ join "," . }}
        {{- end }}
        {{- range .Values.extraArgs }}
        - {{ quote . }}
        {{- end }}
        {{- range $field := list "env" "envFrom" "volumeMounts" "resources" }}
        {{- if get $.Values $field }}
        {{- pick $.Values $field | toYaml | nindent 8 }}
        {{- end }}
        {{- end }}
        ports:
        - {name: metrics, containerPort: {{ .Values.port }}}
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          periodSeconds: 2
          timeoutSeconds: 2
          failureThreshold: 5
        terminationMessagePolicy: FallbackToLogsOnError
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "drydock.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "drydock.selector" . | nindent 6 }}
{{- end }}
