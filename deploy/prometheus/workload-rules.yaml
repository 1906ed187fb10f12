# Feeds kubernetes-mixin's workload dashboards from `resolver serve --pod-info-metric`.
# It replaces the mixin's own rules of this name: with both, a pod can get two series.
groups:
  - name: workload-resolver-pods
    rules:
      - record: namespace_workload_pod:kube_pod_owner:relabel
        # max merges the replicas; topk leaves one series a pod for the moment that they disagree.
        expr: |
          topk by (cluster, namespace, pod) (1,
            max by (cluster, namespace, pod, workload, workload_type) (resolver_pod_workload_info)
          )
