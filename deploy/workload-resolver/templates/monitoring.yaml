{{- with .Values.metrics.serviceMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "resolver.metadata" (list $ "" .labels) }}
spec:
  jobLabel: app.kubernetes.io/instance
  selector:
    matchLabels:
      {{- include "resolver.selector" $ | nindent 6 }}
  endpoints:
    - port: admin
      interval: {{ .interval }}
      # The pod info metric's namespace and pod are not the resolver's own.
      honorLabels: true
      {{- range $field, $rules := pick . "relabelings" "metricRelabelings" }}
      {{- if $rules }}
      {{ $field }}: {{ toJson $rules }}
      {{- end }}
      {{- end }}
{{- end }}
{{- end }}
{{- with .Values.metrics.prometheusRule }}
{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "resolver.metadata" (list $ "" .labels) }}
spec:
  {{- $.Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- end }}
{{- with .Values.metrics.dashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "resolver.metadata" (list $ "-dashboard" .labels) }}
data:
  workload-resolver.json: |
    {{- $.Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
{{- end }}
