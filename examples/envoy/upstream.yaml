# Two lookups for each request, through ext_proc. The second names the pod that Envoy chose.
# It needs Envoy 1.36 or later.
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
      - name: envoy.filters.network.http_connection_manager
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
          stat_prefix: gateway
          # Otherwise source.address is whatever the client puts in X-Forwarded-For.
          use_remote_address: true
          http_filters:
          - name: workload-resolver
            typed_config:
              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
              failure_mode_allow: true
              grpc_service:
                envoy_grpc: {cluster_name: workload-resolver}
              message_timeout: 0.2s
              processing_mode: {request_header_mode: SEND, response_header_mode: SEND}
              request_attributes: [source.address, destination.address]
              response_attributes: [upstream.address]
              metadata_options:
                receiving_namespaces: {untyped: [envoy.filters.http.ext_proc]}
              # No header has this name, so cookies and tokens stay here.
              forward_rules:
                allowed_headers: {patterns: [{exact: ":none"}]}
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
                  source: "%DYNAMIC_METADATA(envoy.filters.http.ext_proc:source.workload.name)%"
                  source_namespace: "%DYNAMIC_METADATA(envoy.filters.http.ext_proc:source.workload.namespace)%"
                  source_stale: "%DYNAMIC_METADATA(envoy.filters.http.ext_proc:source.stale)%"
                  destination: "%DYNAMIC_METADATA(envoy.filters.http.ext_proc:destination.workload.name)%"
                  destination_service: "%DYNAMIC_METADATA(envoy.filters.http.ext_proc:destination.service.name)%"
                  destination_stale: "%DYNAMIC_METADATA(envoy.filters.http.ext_proc:destination.stale)%"
                  upstream: "%DYNAMIC_METADATA(envoy.filters.http.ext_proc:upstream.workload.name)%"
                  upstream_service: "%DYNAMIC_METADATA(envoy.filters.http.ext_proc:upstream.service.name)%"
                  upstream_pod: "%DYNAMIC_METADATA(envoy.filters.http.ext_proc:upstream.name)%"
                  upstream_container: "%DYNAMIC_METADATA(envoy.filters.http.ext_proc:upstream.container.name)%"
                  upstream_stale: "%DYNAMIC_METADATA(envoy.filters.http.ext_proc:upstream.stale)%"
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
