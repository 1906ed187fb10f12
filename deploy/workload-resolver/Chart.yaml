apiVersion: v2
name: workload-resolver
description: Names the Kubernetes workload behind an IP, pod or container ID
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.25.0-0"
