apiVersion: v2
name: tepui
description: Tepui's roles, on a Kafka cluster and a bucket that you provide
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
