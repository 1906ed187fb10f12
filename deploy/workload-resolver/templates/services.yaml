{{- /* Only the headless Service has the admin port, so each replica is scraped once. */}}
{{- $protocols := dict "grpc" "grpc" "http" "http" "otlp-grpc" "grpc" "otlp-http" "http" }}
{{- range $headless := list false true }}
---
apiVersion: v1
kind: Service
{{ include "resolver.metadata" (list $ (ternary "-headless" "" $headless)) }}
  {{- if and (not $headless) $.Values.service.annotations }}
  annotations:
    {{- toYaml $.Values.service.annotations | nindent 4 }}
  {{- end }}
spec:
  {{- if $headless }}
  clusterIP: None
  {{- else }}
  type: {{ $.Values.service.type }}
  {{- end }}
  selector:
    {{- include "resolver.selector" $ | nindent 4 }}
  ports:
    {{- range $port, $number := include "resolver.ports" $ | fromYaml }}
    {{- if or $headless (ne $port "admin") }}
    - name: {{ $port }}
      port: {{ $number }}
      targetPort: {{ $port }}
      {{- $tls := include "resolver.mutual" $ }}
      {{- if hasPrefix "otlp-" $port }}
      {{- $tls = ne (include "resolver.otlpMode" $) "plaintext" }}
      {{- end }}
      {{- /* A sidecar would take a port named grpc for plaintext, and break our own TLS. */}}
      appProtocol: {{ if eq $port "admin" }}http{{ else if $tls }}tls{{ else }}{{ get $protocols $port }}{{ end }}
    {{- end }}
    {{- end }}
{{- end }}
