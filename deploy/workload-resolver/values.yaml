image:
  # No image is published. Build the Dockerfile, push it, and name it here.
  repository: workload-resolver
  # The chart's appVersion if empty. A digest (sha256:...) wins over the tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

fullnameOverride: ""
# Labels for every object of the chart's own, and for the pods. Selectors do not use them.
commonLabels: {}

# Watch only these namespaces, with Roles and no ClusterRole. Empty is the whole cluster.
namespaces: []
# What answers call this cluster.
clusterName: ""
# A Secret with one kubeconfig per key. Those clusters are watched in place of this one.
kubeconfigSecret: ""
# The content of a --rules file, such as {workloadKinds: [CloneSet.apps.kruise.io]}.
rules: {}
# What serves gRPC: grpcio, or nghttp2, which is several times faster for single calls.
engine: grpcio

tls:
  # mutual: callers need a certificate. mesh: plaintext for anyone, so a mesh must guard the ports.
  mode: mutual
  # A Secret with tls.crt, tls.key and ca.crt (the callers' authority). If empty, the chart
  # generates an authority, a server certificate and a client certificate, and keeps them.
  existingSecret: ""
  # The life of a certificate that Helm generates, and of the authority that cert-manager makes.
  days: 3650
  # More DNS names for the generated server certificate.
  extraNames: []
  clusterDomain: cluster.local
  # Have cert-manager issue and renew the certificates. Use this with Argo CD or Flux.
  certManager:
    enabled: false
    # Your own issuer, such as {kind: Issuer, name: callers}. Every client certificate from its
    # authority is then let in. If empty, the chart asks for an authority of its own.
    issuerRef: {}
    # The life of the server's and the client's certificates, such as 720h. If empty, 90 days.
    duration: ""
    # URI names for both certificates. Mixer needs the two to have one in common.
    uris: []

# For the Service that callers use. The headless Service is not affected.
service:
  type: ClusterIP
  annotations: {}

rbac:
  create: true
  # Read the well-known operators' kinds that files/operator-kinds.yaml lists.
  operators: true
  # More owner kinds, such as [{apiGroups: [example.com], resources: [widgets]}].
  extraRules: []

serviceAccount:
  # An existing account to use. If empty, the chart creates one.
  existingName: ""
  annotations: {}

http:
  # Serve lookups in HTTP and JSON on 9480, with the TLS and the NetworkPolicy peers of gRPC.
  enabled: false

# Keeps the past for days, and across restarts. Choose PostgreSQL or a volume.
history:
  retention: 7d
  postgresql:
    # A Secret with a postgresql:// URL, of a database that all replicas share. It is read at start.
    existingSecret: ""
    key: url
    # Only for the NetworkPolicy.
    port: 5432
  # A SQLite file, for replicas=1. Each upgrade then stops the server for a moment.
  volume:
    enabled: false
    # If empty, the chart makes a claim, which stays after an uninstall.
    existingClaim: ""
    size: 5Gi
    storageClassName: ""

otlp:
  # Where to forward, such as http://collector.monitoring:4317. Setting it opens 4317 and 4318.
  upstream: ""
  # What upstream speaks: grpc or http.
  protocol: grpc
  # A Secret whose key `headers` holds NAME=VALUE,... to send upstream. It is read at start.
  headersSecret: ""
  # Match a resource that names no pod by the sender's address. Wrong behind any forwarder.
  peerIsPod: false
  # Name the client and the server of each span and log record that has their addresses.
  namePeers: false
  # Add what the kubernetesAttributes preset of the Collector's chart does. `rules` add to it.
  collectorPreset: false
  tls:
    # shared: as for lookups. plaintext: anyone that networkPolicy.otlpFrom lets in, as stock SDKs
    # need. server: the same, over TLS. mutual: senders need a certificate, which opens no lookups.
    mode: shared
    # For server and mutual: a Secret with tls.crt and tls.key, and for mutual the senders' ca.crt.
    existingSecret: ""

metrics:
  # Publish every pod's workload on /metrics, which has no authentication.
  podInfo: false
  # Both need the Prometheus Operator. The labels are those that its Prometheus selects by.
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
    relabelings: []
    metricRelabelings: []
  prometheusRule:
    enabled: false
    labels: {}
  # A ConfigMap with the Grafana dashboard. The labels are those that Grafana's sidecar looks for.
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# Each list holds NetworkPolicy peers. An empty list lets nobody in.
networkPolicy:
  enabled: true
  # The default peers are every pod on the pod network and, on OpenShift, the host network.
  # Elsewhere, callers on the host network may need an ipBlock with the nodes' addresses.
  grpcFrom:
    - namespaceSelector: {}
    - namespaceSelector: {matchLabels: {policy-group.network.openshift.io/host-network: ""}}
  adminFrom:
    - namespaceSelector: {}
    - namespaceSelector: {matchLabels: {policy-group.network.openshift.io/host-network: ""}}
  otlpFrom:
    - namespaceSelector: {}
    - namespaceSelector: {matchLabels: {policy-group.network.openshift.io/host-network: ""}}
  # Whole rules, such as one for a mesh's own ports.
  extraIngress: []
  # Whole rules. If empty, egress is not limited, as the chart cannot know the API server's address.
  egress: []
  # Where history.postgresql is, if egress is limited. Outside the cluster, it needs an ipBlock.
  historyTo:
    - namespaceSelector: {}

replicas: 2
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 8
  # For each replica, which can use one core at most.
  targetCPU: 600m
podDisruptionBudget:
  enabled: true
  maxUnavailable: 1

# The request fits 20,000 pods and the limit 150,000, each with --max-history reached.
resources:
  requests:
    cpu: 250m
    memory: 256Mi
  limits:
    memory: 768Mi

# How long a stopping replica serves on while not ready. It must outlast the callers' DNS caches.
shutdownDelaySeconds: 10
# "::" is IPv4 and IPv6 alike. Use 0.0.0.0 where the nodes' kernels have no IPv6.
listenAddress: "::"

# For any other option of `resolver serve`, such as [--retention=30m].
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
# More objects for the release, each as a map or a string. Helm expands templates in them.
extraObjects: []

# What you set is merged into these. Set a field to null to remove it.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

deploymentAnnotations: {}
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# Replicas prefer to differ in each of these node labels.
spreadOver:
  - kubernetes.io/hostname
  - topology.kubernetes.io/zone
