# A Collector to stand before the proxy, as a node's agent does. It needs no access to Kubernetes.
receivers:
  otlp:
    protocols:
      http: {endpoint: "127.0.0.1:24318"}
processors:
  # This only writes the sender's address into k8s.pod.ip, as the proxy sees the agent's.
  k8s_attributes: {passthrough: true}
exporters:
  otlp_grpc:
    endpoint: 127.0.0.1:4317
    tls: {insecure: true}
service:
  telemetry:
    metrics: {level: none}
  pipelines:
    traces: {receivers: [otlp], processors: [k8s_attributes], exporters: [otlp_grpc]}
    metrics: {receivers: [otlp], processors: [k8s_attributes], exporters: [otlp_grpc]}
    logs: {receivers: [otlp], processors: [k8s_attributes], exporters: [otlp_grpc]}
