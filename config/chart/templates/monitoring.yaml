{{- define "drydock.monitored" -}}
{{ merge (include "drydock.metadata" . | fromYaml) (dict "labels" .Values.monitoring.labels) | toYaml }}
{{- end }}
{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "drydock.monitored" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "drydock.selector" . | nindent 6 }}
  podMetricsEndpoints:
  - port: metrics
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "drydock.monitored" . | nindent 2 }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- merge (include "drydock.monitored" . | fromYaml) (dict "labels" (dict "grafana_dashboard" "1")) | toYaml | nindent 2 }}
data:
  drydock.json: {{ .Files.Get "monitoring/dashboard.json" | quote }}
{{- end }}
