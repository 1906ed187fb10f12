{{- if not .Values.serviceAccount.existingName }}
apiVersion: v1
kind: ServiceAccount
{{ include "resolver.metadata" (list . "") }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- if .Values.rbac.create }}
{{- $kind := ternary "ClusterRole" "Role" (empty .Values.namespaces) }}
{{- /* Releases in two namespaces may have one name. */}}
{{- $name := printf "%s:%s" .Release.Namespace (include "resolver.name" .) }}
{{- range $namespace := .Values.namespaces | uniq | default (list "") }}
{{- $metadata := dict "name" $name "labels" (include "resolver.labels" (list $) | fromYaml) }}
{{- if $namespace }}
{{- $_ := set $metadata "namespace" $namespace }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- include "resolver.rbacRules" $ | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ quote $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "resolver.serviceAccount" $ | quote }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
{{- end }}
