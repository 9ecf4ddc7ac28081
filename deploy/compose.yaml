# Every role as its own service, on one Kafka broker and one S3 server. docs/deployment.md says how to start it.
# Nothing here is replicated: it shows the shape of a cluster, and is only as durable as this host's disk.
name: tepui

x-tepui: &tepui
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 45s
  environment:
    TEPUI_LISTEN: 0.0.0.0:4040
    TEPUI_LOG_FORMAT: json
    TEPUI_KAFKA: kafka:9092
    TEPUI_STORE: s3://tepui/fleet
    TEPUI_INGEST_TOKEN: ${TEPUI_INGEST_TOKEN:?choose a token for uploads}
    TEPUI_READ_TOKEN: ${TEPUI_READ_TOKEN:?choose a token for queries and metrics}
    TEPUI_ADMIN_TOKEN: ${TEPUI_ADMIN_TOKEN:?choose a token for deletes and for query nodes}
    AWS_ENDPOINT: http://s3:9000
    AWS_ALLOW_HTTP: "true"
    AWS_REGION: us-east-1
    AWS_ACCESS_KEY_ID: tepui
    AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?choose a password of 8 characters or more for the S3 server}
  depends_on:
    kafka: { condition: service_healthy }
    s3: { condition: service_healthy }
  healthcheck:
    test: [CMD, curl, -fsS, "http://127.0.0.1:4040/readyz"]
    interval: 10s
    timeout: 12s

x-query: &query
  <<: *tepui
  command: [serve, --role=query, "--query-peers=http://query-1:4040,http://query-2:4040"]

services:
  ingest:
    <<: *tepui
    command: [serve, --role=ingest]
    ports: ["127.0.0.1:4041:4040"]

  aggregate:
    <<: *tepui
    command: [serve, --role=aggregate]
    deploy: { replicas: 2 }

  compact:
    <<: *tepui
    command: [serve, "--role=compact,report"]

  query-1:
    <<: *query
    ports: ["127.0.0.1:4040:4040"]

  query-2: *query

  kafka:
    image: apache/kafka:4.1.1
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_RETENTION_HOURS: 72
      # With no second replica, an acknowledged record must be on disk.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/9092"]
      interval: 5s
      start_period: 60s

  s3:
    image: ${S3_IMAGE:-minio/minio:RELEASE.2025-09-07T16-13-09Z}
    restart: unless-stopped
    entrypoint: [sh, -c, "mkdir -p /data/tepui && exec minio server /data"]
    environment:
      MINIO_ROOT_USER: tepui
      MINIO_ROOT_PASSWORD: ${S3_PASSWORD:?}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    volumes: ["s3:/data"]
    healthcheck:
      test: [CMD, mc, ready, local]
      interval: 5s
      start_period: 30s

volumes:
  kafka:
  s3:
