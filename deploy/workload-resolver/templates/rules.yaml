{{- with .Values.rules }}
apiVersion: v1
kind: ConfigMap
{{ include "resolver.metadata" (list $ "-rules") }}
data:
  rules.yaml: |
    {{- toYaml . | nindent 4 }}
{{- end }}
