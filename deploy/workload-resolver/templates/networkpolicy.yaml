{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- $peers := dict "grpc" .grpcFrom "http" .grpcFrom "admin" .adminFrom "otlp-grpc" .otlpFrom "otlp-http" .otlpFrom }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "resolver.metadata" (list $ "") }}
spec:
  podSelector:
    matchLabels:
      {{- include "resolver.selector" $ | nindent 6 }}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  ingress:
    {{- range $port, $number := include "resolver.ports" $ | fromYaml }}
    {{- /* A rule with no peers would let everyone in. */}}
    {{- with get $peers $port }}
    - ports:
        - port: {{ $number }}
      from:
        {{- toYaml . | nindent 8 }}
    {{- end }}
    {{- end }}
    {{- with .extraIngress }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- if .egress }}
  egress:
    {{- toYaml .egress | nindent 4 }}
    {{- if and $.Values.history.postgresql.existingSecret .historyTo }}
    - ports:
        - port: {{ $.Values.history.postgresql.port }}
      to:
        {{- toYaml .historyTo | nindent 8 }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
