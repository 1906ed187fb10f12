{{/* Short enough for "-headless" to fit in a DNS label. */}}
{{- define "resolver.name" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains "resolver" .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 54 | trimSuffix "-" -}}
{{- end -}}

{{- define "resolver.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/*
Takes the root context, and any maps of one object's own labels. Those win over commonLabels, and
the chart's labels win over both, since selectors depend on them.
*/}}
{{- define "resolver.labels" -}}
{{- $root := first . -}}
{{- $chart := include "resolver.selector" $root | fromYaml -}}
{{- $_ := set $chart "app.kubernetes.io/version" $root.Chart.AppVersion -}}
{{- $_ := set $chart "app.kubernetes.io/managed-by" $root.Release.Service -}}
{{- $labels := dict -}}
{{- range concat (list $root.Values.commonLabels) (rest .) (list $chart) -}}
{{- range $key, $value := . }}{{ $_ := set $labels $key $value }}{{ end -}}
{{- end -}}
{{- toYaml $labels -}}
{{- end -}}

{{/* Takes the root context, a suffix for the name, and any maps of the object's own labels. */}}
{{- define "resolver.metadata" -}}
{{- $root := first . -}}
metadata:
  name: {{ include "resolver.name" $root }}{{ index . 1 }}
  namespace: {{ $root.Release.Namespace | quote }}
  labels:
    {{- include "resolver.labels" (prepend (slice . 2) $root) | nindent 4 }}
{{- end -}}

{{/* The DNS names of the server's certificate, as a JSON list. */}}
{{- define "resolver.dnsNames" -}}
{{- $name := include "resolver.name" . -}}
{{- $names := .Values.tls.extraNames -}}
{{- range $service := list $name (printf "%s-headless" $name) -}}
{{- $short := printf "%s.%s" $service $.Release.Namespace -}}
{{- $names = concat $names (list $service $short (printf "%s.svc" $short) (printf "%s.svc.%s" $short $.Values.tls.clusterDomain)) -}}
{{- end -}}
{{- toJson $names -}}
{{- end -}}

{{- define "resolver.serviceAccount" -}}
{{- .Values.serviceAccount.existingName | default (include "resolver.name" .) -}}
{{- end -}}

{{- define "resolver.image" -}}
{{- with .Values.image -}}
{{- .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end -}}
{{- end -}}
{{- end -}}

{{/* The numbers of the ports that are open, by name. */}}
{{- define "resolver.ports" -}}
grpc: 50051
admin: 9464
{{- if .Values.http.enabled }}
http: 9480
{{- end }}
{{- if .Values.otlp.upstream }}
otlp-grpc: 4317
otlp-http: 4318
{{- end }}
{{- end -}}

{{/* Not empty unless the mode is exactly "mesh", so that no mistake turns TLS off. */}}
{{- define "resolver.mutual" -}}
{{- if ne (toString .Values.tls.mode) "mesh" }}true{{ end -}}
{{- end -}}

{{/* What OTLP senders meet: plaintext, server, mutual, or shared for the lookups' mutual TLS. */}}
{{- define "resolver.otlpMode" -}}
{{- $mode := toString .Values.otlp.tls.mode -}}
{{- if has $mode (list "plaintext" "server" "mutual") }}{{ $mode }}
{{- else if include "resolver.mutual" . }}shared
{{- else }}plaintext
{{- end -}}
{{- end -}}

{{/* The Secret of the OTLP listeners, where they have TLS of their own. */}}
{{- define "resolver.otlpSecret" -}}
{{- if and .Values.otlp.upstream (has (include "resolver.otlpMode" .) (list "server" "mutual")) -}}
{{- required "otlp.tls.mode server and mutual need otlp.tls.existingSecret" .Values.otlp.tls.existingSecret -}}
{{- else if and .Values.otlp.upstream .Values.otlp.tls.existingSecret -}}
{{- fail "otlp.tls.existingSecret needs otlp.tls.mode server or mutual" -}}
{{- end -}}
{{- end -}}

{{/* The --rules file, or nothing. The operator's document comes last, so that it wins. */}}
{{- define "resolver.rules" -}}
{{- $documents := list -}}
{{- if .Values.otlp.collectorPreset -}}
{{- $documents = append $documents (.Files.Get "files/collector-preset.yaml" | trim) -}}
{{- end -}}
{{- with .Values.rules -}}
{{- $documents = append $documents (toYaml .) -}}
{{- end -}}
{{- join "\n---\n" $documents -}}
{{- end -}}
