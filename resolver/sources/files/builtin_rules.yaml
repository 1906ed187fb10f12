# The rules that always apply. A --rules file has the same form and adds to them.

# The walk names the first link of one of these kinds, written Kind.group.
workloadKinds:
  - Deployment.apps
  - StatefulSet.apps
  - DaemonSet.apps
  - CronJob.batch
  - DeploymentConfig.apps.openshift.io
  - Rollout.argoproj.io
  # A Rollout owns its tests and experiments, which are not the Rollout.
  - AnalysisRun.argoproj.io
  - Experiment.argoproj.io

# These are the workload from anywhere in the chain, even above one of the kinds above.
winningKinds:
  # Each of its leader pods controls a StatefulSet of workers.
  - LeaderWorkerSet.leaderworkerset.x-k8s.io
  # Its affinity assistant is a StatefulSet with a new name on each run.
  - PipelineRun.tekton.dev

# Followed even without `controller: true`, where an object has no controller.
untaggedKinds:
  - ReplicationController
  - ReplicaSet.apps

# Pod annotations that hold the real owner references, as JSON. Those owners cannot be read.
ownerAnnotations:
  - vcluster.loft.sh/owner-references

# Kinds that get a new name on each run, and the labels (its own, or else the pod's) that hold
# a stable one. A label with `with` counts only beside that other label.
namesFromLabels:
  PipelineRun.tekton.dev: [tekton.dev/pipeline]
  TaskRun.tekton.dev: [tekton.dev/task, tekton.dev/clusterTask]
  Workflow.argoproj.io:
    - workflows.argoproj.io/workflow-template
    - workflows.argoproj.io/cluster-workflow-template
  Pod:
    - {label: dag_id, with: task_id}
    - {label: spark-app-name, with: spark-role}
    - project.runner.gitlab.com/name
  Job.batch:
    - dagster/job
    - {label: dag_id, with: task_id}

# A root that has a generateName is named after it.
namesFromGenerateName: true

# Pod labels that replace the name of a workload of any kind.
overrideLabels: [service.istio.io/workload-name]

# Annotations that give a pod's addresses before its status does, or on other networks. A value
# is a list with commas, or JSON if `field` gives a path. A prefix length is ignored.
podAddresses:
  - {annotation: k8s.v1.cni.cncf.io/network-status, field: ips}
  - {annotation: k8s.v1.cni.cncf.io/networks-status, field: ips}
  - {annotation: cni.projectcalico.org/podIPs}
  - {annotation: cni.projectcalico.org/podIP}
  - {annotation: k8s.ovn.org/pod-networks, field: default.ip_addresses}
  - {annotation: ovn.kubernetes.io/ip_address, with: ovn.kubernetes.io/allocated}
  - {annotation: vpc.amazonaws.com/pod-ips}

# Annotations that give a Node's other addresses. With `offsets`, the values are subnets and the
# addresses lie that far into each. With `podCIDR`, the subnets are the Node's own podCIDRs.
nodeAddresses:
  - {annotation: projectcalico.org/IPv4IPIPTunnelAddr}
  - {annotation: projectcalico.org/IPv4VXLANTunnelAddr}
  - {annotation: projectcalico.org/IPv6VXLANTunnelAddr}
  - {annotation: projectcalico.org/IPv4WireguardInterfaceAddr}
  - {annotation: projectcalico.org/IPv6WireguardInterfaceAddr}
  - {annotation: k8s.ovn.org/node-subnets, field: default, offsets: [2]}
  - {annotation: k8s.ovn.org/node-gateway-router-lrp-ifaddr, field: ipv4}
  - {annotation: k8s.ovn.org/node-gateway-router-lrp-ifaddr, field: ipv6}
  - {annotation: k8s.ovn.org/node-gateway-router-lrp-ifaddrs, field: default.ipv4}
  - {annotation: k8s.ovn.org/node-gateway-router-lrp-ifaddrs, field: default.ipv6}
  - {annotation: ovn.kubernetes.io/ip_address}
  # Flannel's annotations stay on a Node that has moved to Calico, which ignores podCIDR.
  - annotation: flannel.alpha.coreos.com/backend-type
    unless: projectcalico.org/IPv4VXLANTunnelAddr
    podCIDR: true
    offsets: [0, 1]

# What may follow `.svc` or `.pod` in a DNS name that is asked about.
clusterDomains: [cluster.local]

# What answers show of a pod. A list here replaces the built-in one. A final * matches any ending.
expose:
  labels: ["*"]
  annotations: []

# What the OTLP proxy adds and matches by, beyond what it always does.
telemetry:
  attributes: []
  serviceName: workload
  startTime: started
  addressAttributes: []
  pod:
    labels: []
    annotations: [{key: resource.opentelemetry.io/*, as: "*"}]
  namespace: {labels: [], annotations: []}
  node: {labels: [], annotations: []}

# A --rules file can take entries out of the lists above. Addresses go by their annotation.
without: {}
