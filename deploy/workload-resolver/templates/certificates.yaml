{{- /*
What the cluster already holds is kept. A certificate is issued only if its Secret is missing,
or if its authority or its names have changed.
*/}}
{{- if and (include "resolver.mutual" .) (not .Values.tls.existingSecret) (not .Values.tls.certManager.enabled) }}
{{- $name := include "resolver.name" . }}
{{- $namespace := .Release.Namespace }}
{{- $days := int .Values.tls.days }}

{{- $ca := dict }}
{{- with (lookup "v1" "Secret" $namespace (printf "%s-ca" $name)).data }}
{{- $ca = buildCustomCert (get . "tls.crt") (get . "tls.key") }}
{{- else }}
{{- $ca = genCA (printf "%s-ca" $name) $days }}
{{- end }}
apiVersion: v1
kind: Secret
{{ include "resolver.metadata" (list . "-ca") }}
type: kubernetes.io/tls
data:
  tls.crt: {{ b64enc $ca.Cert }}
  tls.key: {{ b64enc $ca.Key }}

{{- $hosts := include "resolver.dnsNames" . | fromJsonArray }}
{{- range $suffix, $names := dict "-tls" $hosts "-client" list }}
{{- $secret := print $name $suffix }}
{{- $terms := list $ca.Cert $names | toJson | sha256sum }}
{{- $held := lookup "v1" "Secret" $namespace $secret }}
{{- $data := $held.data }}
{{- if ne $terms (dig "metadata" "annotations" "checksum/terms" "" $held) }}
{{- $issued := genSignedCert $secret nil $names $days $ca }}
{{- $data = dict "tls.crt" (b64enc $issued.Cert) "tls.key" (b64enc $issued.Key) "ca.crt" (b64enc $ca.Cert) }}
{{- end }}
---
apiVersion: v1
kind: Secret
{{ include "resolver.metadata" (list $ $suffix) }}
  annotations:
    checksum/terms: {{ quote $terms }}
type: kubernetes.io/tls
data:
  {{- toYaml $data | nindent 2 }}
{{- end }}
{{- end }}
