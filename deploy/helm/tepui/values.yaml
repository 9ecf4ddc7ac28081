# Required: your build of deploy/Dockerfile, with its tag.
image: ""
imagePullSecrets: []

# Required: s3://bucket/prefix, gs://bucket/prefix or az://container/prefix
store: ""

kafka:
  # Required: host:port,host:port
  brokers: ""
  topic: tepui

# Required: a Secret whose keys become variables. It holds TEPUI_INGEST_TOKEN, TEPUI_READ_TOKEN and
# TEPUI_ADMIN_TOKEN, and the bucket's keys and TEPUI_KAFKA_OPTION (one setting a line).
secretName: ""

# Variables that are not secret, such as AWS_REGION.
env: {}

# The TOML file: schedules, app frames and any other option.
config: ""

# For a cloud's workload identity. The pods make no calls to Kubernetes.
serviceAccountName: default
# On AKS, workload identity also needs azure.workload.identity/use: "true"
podLabels: {}

# A Secret with tls.crt, tls.key and ca.crt turns on TLS. The certificate must also name
# *.RELEASE-peers.NAMESPACE.svc, by which query nodes call each other.
tlsSecretName: ""

# For the Prometheus Operator.
podMonitor:
  enabled: false
  labels: {}

nodeSelector: {}
tolerations: []

roles:
  ingest:
    replicas: 2
    args: []
    resources:
      requests: { cpu: 250m, memory: 256Mi }
      limits: { memory: 2Gi }
  # More replicas than the topic has partitions stand idle.
  aggregate:
    replicas: 2
    args: []
    resources:
      requests: { cpu: 250m, memory: 512Mi }
      limits: { memory: 1Gi }
  # Also runs scheduled reports. Retention goes here, as in args: [--retain-age=30d]
  compact:
    replicas: 1
    args: []
    resources:
      requests: { cpu: 250m, memory: 1Gi }
      limits: { memory: 4Gi }
  query:
    replicas: 2
    args: []
    resources:
      requests: { cpu: "1", memory: 1Gi }
      limits: { memory: 4Gi }
