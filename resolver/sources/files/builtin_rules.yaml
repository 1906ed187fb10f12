# The rules that always apply. A --rules file has the same form and adds to them.

# The walk names the first link of one of these kinds, written Kind.group.
workloadKinds:
  - Deployment.apps
  - StatefulSet.apps
  - DaemonSet.apps
  - CronJob.batch
  - DeploymentConfig.apps.openshift.io
  - Rollout.argoproj.io

# Followed even without `controller: true`, where an object has no controller.
untaggedKinds:
  - ReplicationController
  - ReplicaSet.apps

# Kinds that get a new name on each run, and the labels (its own, or else the pod's) that hold
# a stable one.
namesFromLabels:
  PipelineRun.tekton.dev: [tekton.dev/pipeline]
  TaskRun.tekton.dev: [tekton.dev/task, tekton.dev/clusterTask]
  Workflow.argoproj.io:
    - workflows.argoproj.io/workflow-template
    - workflows.argoproj.io/cluster-workflow-template

# Pod labels that replace the name of a workload of any kind.
overrideLabels: [service.istio.io/workload-name]

# What answers show of a pod. A list here replaces the built-in one. A final * matches any ending.
expose:
  labels: ["*"]
  annotations: []

# What the OTLP proxy copies from a resource's pod, namespace and node.
telemetry:
  pod:
    labels: []
    annotations: [resource.opentelemetry.io/*]
  namespace: {labels: [], annotations: []}
  node: {labels: [], annotations: []}
