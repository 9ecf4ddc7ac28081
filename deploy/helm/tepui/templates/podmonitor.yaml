{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{ toJson .Values.podMonitor.labels }}
spec:
  # Makes the job "tepui", which the alert rules expect.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: tepui
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
  podMetricsEndpoints:
    - port: http
      scheme: {{ include "tepui.scheme" . }}
      authorization:
        credentials: { name: {{ quote .Values.secretName }}, key: TEPUI_READ_TOKEN }
      {{- if .Values.tlsSecretName }}
      tlsConfig:
        serverName: {{ .Release.Name }}-query-0.{{ .Release.Name }}-peers.{{ .Release.Namespace }}.svc
        ca:
          secret: { name: {{ quote .Values.tlsSecretName }}, key: ca.crt }
      {{- end }}
{{- end }}
