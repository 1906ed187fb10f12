# One lookup for each connection, through the network ext_authz filter. It is not authorization.
admin:
  address:
    socket_address: {address: 127.0.0.1, port_value: 9901}
static_resources:
  listeners:
  - name: gateway
    address:
      socket_address: {address: 127.0.0.12, port_value: 10000}
    filter_chains:
    - filters:
      - name: workload-resolver
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.ext_authz.v3.ExtAuthz
          stat_prefix: workload_resolver
          failure_mode_allow: true
          grpc_service:
            envoy_grpc: {cluster_name: workload-resolver}
            timeout: 0.2s
      # HTTP logs cannot see a connection's metadata, but they can see its filter state.
      - name: envoy.filters.network.set_filter_state
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.set_filter_state.v3.Config
          on_downstream_data:
          - object_key: source.workload.name
            factory_key: envoy.string
            skip_if_empty: true
            format_string:
              omit_empty_values: true
              text_format_source:
                inline_string: "%DYNAMIC_METADATA(envoy.filters.network.ext_authz:source.workload.name)%"
          - object_key: source.workload.namespace
            factory_key: envoy.string
            skip_if_empty: true
            format_string:
              omit_empty_values: true
              text_format_source:
                inline_string: "%DYNAMIC_METADATA(envoy.filters.network.ext_authz:source.workload.namespace)%"
          - object_key: source.stale
            factory_key: envoy.string
            skip_if_empty: true
            format_string:
              omit_empty_values: true
              text_format_source:
                inline_string: "%DYNAMIC_METADATA(envoy.filters.network.ext_authz:source.stale)%"
          - object_key: destination.workload.name
            factory_key: envoy.string
            skip_if_empty: true
            format_string:
              omit_empty_values: true
              text_format_source:
                inline_string: "%DYNAMIC_METADATA(envoy.filters.network.ext_authz:destination.workload.name)%"
          - object_key: destination.service.name
            factory_key: envoy.string
            skip_if_empty: true
            format_string:
              omit_empty_values: true
              text_format_source:
                inline_string: "%DYNAMIC_METADATA(envoy.filters.network.ext_authz:destination.service.name)%"
          - object_key: destination.stale
            factory_key: envoy.string
            skip_if_empty: true
            format_string:
              omit_empty_values: true
              text_format_source:
                inline_string: "%DYNAMIC_METADATA(envoy.filters.network.ext_authz:destination.stale)%"
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: gateway
          http_filters:
          - name: envoy.filters.http.router
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
          access_log:
          - name: stdout
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
              log_format:
                json_format:
                  status: "%RESPONSE_CODE%"
                  source: "%FILTER_STATE(source.workload.name:PLAIN)%"
                  source_namespace: "%FILTER_STATE(source.workload.namespace:PLAIN)%"
                  source_stale: "%FILTER_STATE(source.stale:PLAIN)%"
                  destination: "%FILTER_STATE(destination.workload.name:PLAIN)%"
                  destination_service: "%FILTER_STATE(destination.service.name:PLAIN)%"
                  destination_stale: "%FILTER_STATE(destination.stale:PLAIN)%"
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
                    value_format: "%FILTER_STATE(source.workload.name:PLAIN)%"
                  - name: source_namespace
                    value_format: "%FILTER_STATE(source.workload.namespace:PLAIN)%"
                  - name: source_stale
                    value_format: "%FILTER_STATE(source.stale:PLAIN)%"
                  - name: destination_workload
                    value_format: "%FILTER_STATE(destination.workload.name:PLAIN)%"
                  - name: destination_stale
                    value_format: "%FILTER_STATE(destination.stale:PLAIN)%"
          route_config:
            virtual_hosts:
            - name: all
              domains: ["*"]
              routes:
              - match: {prefix: /}
                route: {cluster: backend}
  clusters:
  - name: workload-resolver
    # In a cluster: STRICT_DNS, and the name of a headless Service.
    type: STATIC
    connect_timeout: 1s
    load_assignment:
      cluster_name: workload-resolver
      endpoints:
      - lb_endpoints:
        - endpoint:
            address:
              socket_address: {address: 127.0.0.1, port_value: 50051}
    typed_extension_protocol_options:
      envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
        "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
        explicit_http_config: {http2_protocol_options: {}}
    # Once a resolver is known to hang, traffic no longer waits for it.
    common_lb_config: {healthy_panic_threshold: {value: 0}}
    health_checks:
    - grpc_health_check: {}
      timeout: 1s
      interval: 1s
      no_traffic_interval: 1s
      unhealthy_threshold: 2
      healthy_threshold: 1
  - name: backend
    load_assignment:
      cluster_name: backend
      endpoints:
      - lb_endpoints:
        - endpoint:
            address:
              socket_address: {address: 127.0.0.13, port_value: 8080}
