{{- with .Values.history.volume }}
{{- if .enabled }}
{{- if $.Values.history.postgresql.existingSecret }}
{{- fail "choose one of history.volume and history.postgresql" }}
{{- end }}
{{- if or $.Values.autoscaling.enabled (gt (int $.Values.replicas) 1) }}
{{- fail "history.volume needs replicas=1 and no autoscaling; several replicas need history.postgresql" }}
{{- end }}
{{- if not .existingClaim }}
apiVersion: v1
kind: PersistentVolumeClaim
{{ include "resolver.metadata" (list $ "-history") }}
  annotations:
    # The past cannot be read from the cluster again, so it outlives the release.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ quote .size }}
{{- end }}
{{- end }}
{{- end }}
