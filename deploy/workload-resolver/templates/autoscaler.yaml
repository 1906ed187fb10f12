{{- with .Values.autoscaling }}
{{- if .enabled }}
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
{{ include "resolver.metadata" (list $ "") }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "resolver.name" $ }}
  minReplicas: {{ .minReplicas }}
  maxReplicas: {{ .maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: AverageValue
          averageValue: {{ quote .targetCPU }}
  behavior:
    # A first sync uses a whole core, and must not call for yet another replica.
    scaleUp:
      stabilizationWindowSeconds: 120
{{- end }}
{{- end }}
