apiVersion: v2
name: drydock
description: Takes Kubernetes nodes out of service and brings them back without taking workloads down
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [drain, maintenance, node]
