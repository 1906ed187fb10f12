# For a mixs outside a mesh: declares the attributes, and logs each report. Do not apply to a mesh.
apiVersion: config.istio.io/v1alpha2
kind: attributemanifest
metadata: {name: standalone, namespace: istio-system}
spec:
  attributes:
    source.ip: {valueType: IP_ADDRESS}
    source.uid: {valueType: STRING}
    source.name: {valueType: STRING}
    source.namespace: {valueType: STRING}
    source.labels: {valueType: STRING_MAP}
    source.serviceAccount: {valueType: STRING}
    source.owner: {valueType: STRING}
    source.workload.uid: {valueType: STRING}
    source.workload.name: {valueType: STRING}
    source.workload.namespace: {valueType: STRING}
    destination.ip: {valueType: IP_ADDRESS}
    destination.uid: {valueType: STRING}
    destination.name: {valueType: STRING}
    destination.namespace: {valueType: STRING}
    destination.labels: {valueType: STRING_MAP}
    destination.serviceAccount: {valueType: STRING}
    destination.owner: {valueType: STRING}
    destination.workload.uid: {valueType: STRING}
    destination.workload.name: {valueType: STRING}
    destination.workload.namespace: {valueType: STRING}
    destination.container.name: {valueType: STRING}
    destination.port: {valueType: INT64}
---
apiVersion: config.istio.io/v1alpha2
kind: handler
metadata: {name: stdout, namespace: istio-system}
spec:
  compiledAdapter: stdio
  params: {outputAsJson: true}
---
apiVersion: config.istio.io/v1alpha2
kind: instance
metadata: {name: workloads, namespace: istio-system}
spec:
  compiledTemplate: logentry
  params:
    severity: '"Info"'
    variables:
      source: source.workload.name | ""
      source_owner: source.owner | ""
      destination: destination.workload.name | ""
      container: destination.container.name | ""
---
apiVersion: config.istio.io/v1alpha2
kind: rule
metadata: {name: log-workloads, namespace: istio-system}
spec:
  actions:
  - handler: stdout
    instances: [workloads]
