# Set the image, the server's address and what to collect. The Secret tepui-agent holds the ingest token as "token".
apiVersion: v1
kind: ConfigMap
metadata:
  name: tepui-agent
data:
  agent.toml: |
    server = "http://tepui:4040"

    [[collect]]
    jvm = 'checkout\.jar'
    # Without this, the service is the JVM's OTEL_SERVICE_NAME.
    labels.service = "checkout"
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: tepui-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: tepui-agent
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tepui-agent
    spec:
      # The agent finds JVMs in other pods through the node's /proc.
      hostPID: true
      automountServiceAccountToken: false
      containers:
        - name: agent
          image: tepui
          command: [tepui, agent, --config, /etc/tepui/agent.toml, --spool, /var/lib/tepui-agent]
          env:
            - name: TEPUI_HOST
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: TEPUI_TOKEN
              valueFrom:
                secretKeyRef:
                  name: tepui-agent
                  key: token
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # To look into other users' JVMs, signal them, read their files, and attach with their ids.
              add: [SYS_PTRACE, KILL, DAC_OVERRIDE, SETUID, SETGID]
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 512Mi}
          volumeMounts:
            - {name: config, mountPath: /etc/tepui, readOnly: true}
            - {name: spool, mountPath: /var/lib/tepui-agent}
      volumes:
        - name: config
          configMap: {name: tepui-agent}
        - name: spool
          hostPath: {path: /var/lib/tepui-agent, type: DirectoryOrCreate}
