{{/*
Names are fixed, so that a second release is refused: two operators with a Lease each would both act.
The drain engine knows its own pods by this label, and moves them last.
*/}}
{{- define "drydock.selector" -}}
app.kubernetes.io/name: drydock
{{- end }}

{{- define "drydock.labels" -}}
{{ include "drydock.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* The metadata of an object in the release's namespace. */}}
{{- define "drydock.metadata" -}}
name: drydock
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "drydock.labels" . | nindent 2 }}
{{- end }}

{{- define "drydock.subjects" -}}
subjects:
- {kind: ServiceAccount, name: drydock, namespace: {{ .Release.Namespace | quote }}}
{{- end }}

{{- define "drydock.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end -}}
{{- end }}
