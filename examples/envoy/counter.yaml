# A counter of requests by workload, for Envoy 1.39 and later. Add the entry that has your
# recipe's name to the recipe's access_log.
per-connection:
- name: stats
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
    stats_scope: {prefix: workload}
    counters:
    - value_fixed: 1
      stat:
        name: requests_total
        tags:
        - name: source_workload
          value_format: "%DYNAMIC_METADATA(envoy.filters.network.ext_authz:source.workload.name)%"
        - name: source_namespace
          value_format: "%DYNAMIC_METADATA(envoy.filters.network.ext_authz:source.workload.namespace)%"
        - name: source_stale
          value_format: "%DYNAMIC_METADATA(envoy.filters.network.ext_authz:source.stale)%"
        - name: destination_workload
          value_format: "%DYNAMIC_METADATA(envoy.filters.network.ext_authz:destination.workload.name)%"
        - name: destination_stale
          value_format: "%DYNAMIC_METADATA(envoy.filters.network.ext_authz:destination.stale)%"
per-request:
- name: stats
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
    stats_scope: {prefix: workload}
    counters:
    - value_fixed: 1
      stat:
        name: requests_total
        tags:
        - name: source_workload
          value_format: "%DYNAMIC_METADATA(envoy.filters.http.ext_authz:source.workload.name)%"
        - name: source_namespace
          value_format: "%DYNAMIC_METADATA(envoy.filters.http.ext_authz:source.workload.namespace)%"
        - name: source_stale
          value_format: "%DYNAMIC_METADATA(envoy.filters.http.ext_authz:source.stale)%"
        - name: destination_workload
          value_format: "%DYNAMIC_METADATA(envoy.filters.http.ext_authz:destination.workload.name)%"
        - name: destination_stale
          value_format: "%DYNAMIC_METADATA(envoy.filters.http.ext_authz:destination.stale)%"
upstream:
- name: stats
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.access_loggers.stats.v3.Config
    stats_scope: {prefix: workload}
    counters:
    - value_fixed: 1
      stat:
        name: requests_total
        tags:
        - name: source_workload
          value_format: "%DYNAMIC_METADATA(envoy.filters.http.ext_proc:source.workload.name)%"
        - name: source_namespace
          value_format: "%DYNAMIC_METADATA(envoy.filters.http.ext_proc:source.workload.namespace)%"
        - name: source_stale
          value_format: "%DYNAMIC_METADATA(envoy.filters.http.ext_proc:source.stale)%"
        - name: destination_workload
          value_format: "%DYNAMIC_METADATA(envoy.filters.http.ext_proc:upstream.workload.name)%"
        - name: destination_stale
          value_format: "%DYNAMIC_METADATA(envoy.filters.http.ext_proc:upstream.stale)%"
