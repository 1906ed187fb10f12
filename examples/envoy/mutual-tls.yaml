# Add this to the workload-resolver cluster of any recipe, for a resolver that runs with
# --tls-cert, --tls-key and --tls-client-ca.
transport_socket:
  name: envoy.transport_sockets.tls
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext
    common_tls_context:
      # The resolver refuses a connection that does not ask for HTTP/2.
      alpn_protocols: [h2]
      tls_certificates:
      - certificate_chain: {filename: /etc/envoy/resolver/tls.crt}
        private_key: {filename: /etc/envoy/resolver/tls.key}
      validation_context:
        trusted_ca: {filename: /etc/envoy/resolver/ca.crt}
        # A name in the resolver's certificate.
        match_typed_subject_alt_names:
        - san_type: DNS
          matcher: {exact: localhost}
