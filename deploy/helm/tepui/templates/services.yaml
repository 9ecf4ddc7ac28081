{{- range $name, $role := dict "ingest" "ingest" "query" "query" "peers" "query" "compact" "compact" }}
{{- $scope := dict "root" $ "role" $role }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $.Release.Name }}-{{ $name }}
  labels: {{- include "tepui.labels" $scope | nindent 4 }}
spec:
  {{- if eq $name "peers" }}
  clusterIP: None
  publishNotReadyAddresses: true
  {{- end }}
  selector: {{- include "tepui.selector" $scope | nindent 4 }}
  ports:
    - { name: {{ include "tepui.scheme" $ }}, port: 4040, targetPort: http }
{{- end }}
