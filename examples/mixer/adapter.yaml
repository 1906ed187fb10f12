# Makes the resolver Mixer's attribute generator. Goes with template.yaml.
apiVersion: config.istio.io/v1alpha2
kind: adapter
metadata: {name: workload-resolver, namespace: istio-system}
spec:
  session_based: false
  templates: [workload-resolver]
---
apiVersion: config.istio.io/v1alpha2
kind: handler
metadata: {name: workload-resolver, namespace: istio-system}
spec:
  adapter: workload-resolver
  connection:
    address: 127.0.0.1:50051
    # Mixer has no default.
    timeout: 1s
---
apiVersion: config.istio.io/v1alpha2
kind: instance
metadata: {name: workload-resolver, namespace: istio-system}
spec:
  template: workload-resolver
  params:
    source_uid: source.uid | ""
    source_ip: source.ip | ip("0.0.0.0")
    destination_uid: destination.uid | ""
    destination_ip: destination.ip | ip("0.0.0.0")
    destination_port: destination.port | 0
  # Each needs its default: one absent field would otherwise fail the whole request.
  attribute_bindings:
    source.ip: output.source_pod_ip | ip("0.0.0.0")
    source.uid: output.source_pod_uid | "unknown"
    source.name: output.source_pod_name | "unknown"
    source.namespace: output.source_namespace | "unknown"
    source.labels: output.source_labels | emptyStringMap()
    source.serviceAccount: output.source_service_account_name | "unknown"
    source.owner: output.source_owner | "unknown"
    source.workload.uid: output.source_workload_uid | "unknown"
    source.workload.name: output.source_workload_name | "unknown"
    source.workload.namespace: output.source_workload_namespace | "unknown"
    destination.ip: output.destination_pod_ip | ip("0.0.0.0")
    destination.uid: output.destination_pod_uid | "unknown"
    destination.name: output.destination_pod_name | "unknown"
    destination.namespace: output.destination_namespace | "unknown"
    destination.labels: output.destination_labels | emptyStringMap()
    destination.serviceAccount: output.destination_service_account_name | "unknown"
    destination.owner: output.destination_owner | "unknown"
    destination.workload.uid: output.destination_workload_uid | "unknown"
    destination.workload.name: output.destination_workload_name | "unknown"
    destination.workload.namespace: output.destination_workload_namespace | "unknown"
    destination.container.name: output.destination_container_name | "unknown"
---
apiVersion: config.istio.io/v1alpha2
kind: rule
metadata: {name: workload-resolver, namespace: istio-system}
spec:
  actions:
  - handler: workload-resolver
    instances: [workload-resolver]
