# A --rules file. With it, OTLP resources get what the kubernetesAttributes preset of the
# OpenTelemetry Collector's Helm chart gives them. The chart's otlp.collectorPreset turns it on.
telemetry:
  attributes:
    - k8s.cluster.uid
    - k8s.container.name
    - service.instance.id
    - service.namespace
    - service.version
  serviceName: owner
  startTime: created
  pod:
    # Of two labels for one attribute, the earlier wins. The pod's annotations win over both.
    labels:
      - {key: app.kubernetes.io/instance, as: service.name}
      - {key: app.kubernetes.io/name, as: service.name}
      - {key: app.kubernetes.io/version, as: service.version}
