{{/* Takes one of rbac.extraRules, and fails if it gives more than reading an owner needs. */}}
{{- define "resolver.checkRule" -}}
{{- $problem := "" -}}
{{- range .resources -}}
  {{- if eq (lower .) "secrets" -}}
    {{- $problem = "names Secrets, which the resolver never reads" -}}
  {{- else if contains "/" . -}}
    {{- $problem = "names a subresource, which owns nothing and may open a way into pods" -}}
  {{- end -}}
{{- end -}}
{{- if or (has "*" .apiGroups) (and (has "" .apiGroups) (has "*" .resources)) -}}
  {{- $problem = "has a wildcard over the core group, which holds Secrets; name the group and its resources" -}}
{{- end -}}
{{- if without (.verbs | default list) "get" "list" "watch" -}}
  {{- $problem = "has a verb other than get, list and watch" -}}
{{- end -}}
{{- if $problem -}}
  {{- fail (printf "rbac.extraRules: %s %s" (toJson .) $problem) -}}
{{- end -}}
{{- end -}}

{{- define "resolver.rbacRules" -}}
{{- $core := list "pods" "replicationcontrollers" "services" -}}
{{- if not .Values.namespaces -}}
  {{- $core = append $core "nodes" -}}
  {{- $copied := (.Values.rules.telemetry).namespace | default dict -}}
  {{- $optional := (.Values.rules.telemetry).attributes | default list -}}
  {{- if or $copied.labels $copied.annotations (has "k8s.cluster.uid" $optional) .Values.otlp.collectorPreset -}}
    {{- $core = append $core "namespaces" -}}
  {{- end -}}
{{- end -}}
{{- $rules := list
  (dict "apiGroups" (list "") "resources" $core)
  (dict "apiGroups" (list "apps") "resources" (list "daemonsets" "deployments" "replicasets" "statefulsets"))
  (dict "apiGroups" (list "batch") "resources" (list "cronjobs" "jobs"))
-}}
{{- if not .Values.namespaces -}}
  {{- $rules = append $rules (dict "apiGroups" (list "cilium.io") "resources" (list "ciliumnodes")) -}}
{{- end -}}
{{- if .Values.rbac.operators -}}
  {{- $rules = concat $rules (.Files.Get "files/operator-kinds.yaml" | fromYamlArray) -}}
{{- end -}}
{{- range .Values.rbac.extraRules -}}
  {{- include "resolver.checkRule" . -}}
  {{- $rules = append $rules . -}}
{{- end -}}
{{- range $rules }}
- apiGroups: {{ toJson .apiGroups }}
  resources: {{ toJson .resources }}
  verbs: [get, list, watch]
{{- end }}
{{- end -}}
