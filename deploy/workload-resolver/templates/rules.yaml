{{- with include "resolver.rules" . }}
apiVersion: v1
kind: ConfigMap
{{ include "resolver.metadata" (list $ "-rules") }}
data:
  rules.yaml: |
    {{- . | nindent 4 }}
{{- end }}
