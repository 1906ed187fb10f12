# A Collector to stand behind the proxy. It prints what it receives.
receivers:
  otlp:
    protocols:
      grpc: {endpoint: "127.0.0.1:14317"}
exporters:
  debug: {verbosity: detailed}
service:
  telemetry:
    metrics: {level: none}
  pipelines:
    traces: {receivers: [otlp], exporters: [debug]}
    metrics: {receivers: [otlp], exporters: [debug]}
    logs: {receivers: [otlp], exporters: [debug]}
