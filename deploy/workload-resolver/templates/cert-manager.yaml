{{- /* cert-manager makes the keys in the cluster, so these objects render the same each time. */}}
{{- $name := include "resolver.name" . }}
{{- with .Values.tls.certManager }}
{{- if .enabled }}
{{- if or $.Values.tls.existingSecret (not (include "resolver.mutual" $)) }}
{{- fail "tls.certManager.enabled does not go with tls.existingSecret or tls.mode=mesh" }}
{{- end }}
{{- $issuer := .issuerRef }}
{{- if not $issuer }}
{{- $issuer = dict "kind" "Issuer" "name" $name }}
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "resolver.metadata" (list $ "-self-signed") }}
spec:
  selfSigned: {}
---
{{- /* Not "-ca": during a switch, that Secret still holds the authority that Helm generated. */}}
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "resolver.metadata" (list $ "-authority") }}
spec:
  isCA: true
  commonName: {{ $name }}-authority
  secretName: {{ $name }}-authority
  duration: {{ mul $.Values.tls.days 24 }}h0m0s
  privateKey:
    algorithm: ECDSA
    size: 256
    # A renewal keeps the key, so that the certificates which it has signed stay valid.
    rotationPolicy: Never
  issuerRef: {kind: Issuer, name: {{ $name }}-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "resolver.metadata" (list $ "") }}
spec:
  ca:
    secretName: {{ $name }}-authority
{{- end }}
{{- range $server := list true false }}
{{- $suffix := ternary "-tls" "-client" $server }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "resolver.metadata" (list $ $suffix) }}
spec:
  secretName: {{ $name }}{{ $suffix }}
  {{- if $server }}
  commonName: {{ quote $name }}
  dnsNames: {{ include "resolver.dnsNames" $ }}
  usages: [digital signature, server auth, client auth]
  {{- else }}
  commonName: {{ $name }}-client
  usages: [digital signature, client auth]
  {{- end }}
  {{- with $.Values.tls.certManager.uris }}
  uris: {{ toJson . }}
  {{- end }}
  {{- with $.Values.tls.certManager.duration }}
  duration: {{ quote . }}
  {{- end }}
  privateKey:
    algorithm: ECDSA
    size: 256
    rotationPolicy: Always
  issuerRef: {{ toJson $issuer }}
{{- end }}
{{- else if or .uris .issuerRef }}
{{- fail "tls.certManager.uris and issuerRef need tls.certManager.enabled" }}
{{- end }}
{{- end }}
