{{- /* No pod keeps state. Query nodes are a StatefulSet only for the names by which they call each other. */}}
{{- range $role := list "ingest" "aggregate" "compact" "query" }}
{{- $own := index $.Values.roles $role }}
{{- $scope := dict "root" $ "role" $role }}
{{- $scheme := include "tepui.scheme" $ | upper }}
---
apiVersion: apps/v1
kind: {{ eq $role "query" | ternary "StatefulSet" "Deployment" }}
metadata:
  name: {{ $.Release.Name }}-{{ $role }}
  labels: {{- include "tepui.labels" $scope | nindent 4 }}
spec:
  replicas: {{ $own.replicas }}
  {{- if eq $role "query" }}
  serviceName: {{ $.Release.Name }}-peers
  podManagementPolicy: Parallel
  {{- end }}
  selector:
    matchLabels: {{- include "tepui.selector" $scope | nindent 6 }}
  template:
    metadata:
      labels: {{- include "tepui.labels" $scope | nindent 8 }}
        {{- with $.Values.podLabels }}{{ toYaml . | nindent 8 }}{{- end }}
      annotations:
        checksum/config: {{ sha256sum $.Values.config | quote }}
    spec:
      serviceAccountName: {{ $.Values.serviceAccountName | quote }}
      automountServiceAccountToken: false
      # These would be named TEPUI_*, as options are.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 45
      imagePullSecrets: {{ toJson $.Values.imagePullSecrets }}
      nodeSelector: {{ toJson $.Values.nodeSelector }}
      tolerations: {{ toJson $.Values.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "tepui.selector" $scope | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: tepui
          image: {{ required "set image to your build of deploy/Dockerfile" $.Values.image | quote }}
          args:
            - serve
            - --role={{ eq $role "compact" | ternary "compact,report" $role }}
            - --listen=0.0.0.0:4040
            - --log-format=json
            - --config=/etc/tepui/tepui.toml
            - {{ required "set store to s3://bucket/prefix" $.Values.store | printf "--store=%s" | quote }}
            - {{ required "set kafka.brokers" $.Values.kafka.brokers | printf "--kafka=%s" | quote }}
            - {{ printf "--kafka-topic=%s" $.Values.kafka.topic | quote }}
            {{- if and (eq $role "query") (gt (int $own.replicas) 1) }}
            - --query-peers={{ include "tepui.peers" $ }}
            {{- end }}
            {{- if $.Values.tlsSecretName }}
            - --tls-cert=/etc/tepui-tls/tls.crt
            - --tls-key=/etc/tepui-tls/tls.key
            {{- end }}
            {{- range $own.args }}
            - {{ quote . }}
            {{- end }}
          envFrom:
            - secretRef:
                name: {{ required "set secretName to a Secret with the tokens" $.Values.secretName | quote }}
          env:
            {{- if $.Values.tlsSecretName }}
            - { name: SSL_CERT_FILE, value: /etc/tepui-tls/ca.crt }
            - { name: SSL_CERT_DIR, value: /etc/ssl/certs }
            {{- end }}
            {{- range $name, $value := $.Values.env }}
            - { name: {{ quote $name }}, value: {{ quote $value }} }
            {{- end }}
          ports:
            - { name: http, containerPort: 4040 }
          startupProbe:
            httpGet: { path: /healthz, port: http, scheme: {{ $scheme }} }
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: { path: /healthz, port: http, scheme: {{ $scheme }} }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http, scheme: {{ $scheme }} }
            timeoutSeconds: 12
            periodSeconds: 15
          lifecycle:
            # Lets the Service stop sending requests before the listener closes.
            preStop:
              exec: { command: [sleep, "5"] }
          resources: {{ toJson $own.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/tepui, readOnly: true }
            {{- if $.Values.tlsSecretName }}
            - { name: tls, mountPath: /etc/tepui-tls, readOnly: true }
            {{- end }}
      volumes:
        - name: config
          configMap: { name: {{ $.Release.Name }}-config }
        {{- if $.Values.tlsSecretName }}
        - name: tls
          secret: { secretName: {{ quote $.Values.tlsSecretName }} }
        {{- end }}
{{- if gt (int $own.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $.Release.Name }}-{{ $role }}
  labels: {{- include "tepui.labels" $scope | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "tepui.selector" $scope | nindent 6 }}
{{- end }}
{{- end }}
