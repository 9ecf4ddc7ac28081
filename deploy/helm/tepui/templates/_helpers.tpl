{{/* The first two take (dict "root" $ "role" NAME). */}}

{{- define "tepui.selector" -}}
app.kubernetes.io/name: tepui
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .role }}
{{- end }}

{{- define "tepui.labels" -}}
{{ include "tepui.selector" . }}
app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end }}

{{- define "tepui.scheme" -}}
{{ if .Values.tlsSecretName }}https{{ else }}http{{ end }}
{{- end }}

{{- define "tepui.peers" -}}
{{- range $number := until (int .Values.roles.query.replicas) -}}
{{ if $number }},{{ end -}}
{{ include "tepui.scheme" $ }}://{{ $.Release.Name }}-query-{{ $number }}.{{ $.Release.Name }}-peers.{{ $.Release.Namespace }}.svc:4040
{{- end -}}
{{- end }}
