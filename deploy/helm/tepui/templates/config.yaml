apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-config
  labels: {{- include "tepui.labels" (dict "root" . "role" "config") | nindent 4 }}
data:
  tepui.toml: {{ quote .Values.config }}
