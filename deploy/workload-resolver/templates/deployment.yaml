{{- $name := include "resolver.name" . }}
{{- $mutual := include "resolver.mutual" . }}
{{- $otlpMode := include "resolver.otlpMode" . }}
{{- $otlpSecret := include "resolver.otlpSecret" . }}
{{- $history := .Values.history }}
{{- $rules := include "resolver.rules" . }}
{{- $ports := include "resolver.ports" . | fromYaml }}
{{- $host := ternary (printf "[%s]" .Values.listenAddress) .Values.listenAddress (contains ":" .Values.listenAddress) }}
{{- if and .Values.clusterName .Values.kubeconfigSecret }}
{{- fail "clusterName does not go with kubeconfigSecret, whose keys name the clusters" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
{{ include "resolver.metadata" (list . "") }}
  {{- with .Values.deploymentAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    {{- if $history.volume.enabled }}
    # A new pod on another node could not mount the volume while the old one runs.
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
    {{- end }}
  # Gives callers time to find a new replica before an old one stops.
  minReadySeconds: 30
  selector:
    matchLabels:
      {{- include "resolver.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "resolver.labels" (list . .Values.podLabels) | nindent 8 }}
      annotations:
        # Rules are read once, so a change must replace the pods.
        checksum/rules: {{ $rules | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ include "resolver.serviceAccount" . | quote }}
      automountServiceAccountToken: true
      # A Service named resolver would set RESOLVER_* variables, which stand for options.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds 45 }}
      {{- $podContext := deepCopy (.Values.podSecurityContext | default dict) }}
      {{- if $history.volume.enabled }}
      {{- /* A new volume belongs to root, so it is given to the image's group. */}}
      {{- $podContext = mergeOverwrite (dict "fsGroup" 65532 "fsGroupChangePolicy" "OnRootMismatch") $podContext }}
      {{- end }}
      securityContext:
        {{- toYaml $podContext | nindent 8 }}
      containers:
        - name: resolver
          image: {{ include "resolver.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - "--listen={{ $host }}:{{ $ports.grpc }}"
            - "--admin-listen={{ $host }}:{{ $ports.admin }}"
            {{- if .Values.http.enabled }}
            - "--http-listen={{ $host }}:{{ $ports.http }}"
            {{- end }}
            - {{ printf "--engine=%s" (.Values.engine | default "grpcio") | quote }}
            - --shutdown-delay={{ .Values.shutdownDelaySeconds }}s
            {{- if $mutual }}
            - --tls-cert=/etc/resolver/tls/tls.crt
            - --tls-key=/etc/resolver/tls/tls.key
            - --tls-client-ca=/etc/resolver/tls/ca.crt
            {{- else }}
            - --allow-unauthenticated
            {{- end }}
            {{- range .Values.namespaces }}
            - {{ printf "--namespace=%s" . | quote }}
            {{- end }}
            {{- with .Values.clusterName }}
            - {{ printf "--cluster-name=%s" . | quote }}
            {{- end }}
            {{- if .Values.kubeconfigSecret }}
            - --kubeconfig=/etc/resolver/clusters
            {{- end }}
            {{- if $rules }}
            - --rules=/etc/resolver/rules/rules.yaml
            {{- end }}
            {{- if $history.volume.enabled }}
            - --history=/var/lib/resolver/history.db
            {{- end }}
            {{- if or $history.volume.enabled $history.postgresql.existingSecret }}
            - --history-retention={{ $history.retention }}
            {{- end }}
            {{- if .Values.metrics.podInfo }}
            - --pod-info-metric
            {{- end }}
            {{- if .Values.otlp.upstream }}
            - "--otlp-listen={{ $host }}:{{ get $ports "otlp-grpc" }}"
            - "--otlp-http-listen={{ $host }}:{{ get $ports "otlp-http" }}"
            - {{ printf "--otlp-upstream=%s" .Values.otlp.upstream | quote }}
            - --otlp-upstream-protocol={{ .Values.otlp.protocol }}
            {{- if $otlpSecret }}
            - --otlp-tls-cert=/etc/resolver/otlp-tls/tls.crt
            - --otlp-tls-key=/etc/resolver/otlp-tls/tls.key
            {{- end }}
            {{- if eq $otlpMode "mutual" }}
            - --otlp-tls-client-ca=/etc/resolver/otlp-tls/ca.crt
            {{- else if ne $otlpMode "shared" }}
            - --otlp-allow-unauthenticated
            {{- end }}
            {{- if .Values.otlp.namePeers }}
            - --otlp-name-peers
            {{- end }}
            {{- if .Values.otlp.peerIsPod }}
            - --otlp-peer-is-pod
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            {{- with $history.postgresql.existingSecret }}
            - name: RESOLVER_HISTORY
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: {{ quote $history.postgresql.key }}}
            {{- end }}
            {{- with .Values.otlp.headersSecret }}
            - name: RESOLVER_OTLP_UPSTREAM_HEADER
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: headers}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            {{- range $port, $number := $ports }}
            - name: {{ $port }}
              containerPort: {{ $number }}
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 3
          # Patient, as a restart loses what is in memory. It passes during a long first sync.
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            {{- if $otlpSecret }}
            - {name: otlp-tls, mountPath: /etc/resolver/otlp-tls, readOnly: true}
            {{- end }}
            {{- if $mutual }}
            - {name: tls, mountPath: /etc/resolver/tls, readOnly: true}
            {{- end }}
            {{- if $rules }}
            - {name: rules, mountPath: /etc/resolver/rules, readOnly: true}
            {{- end }}
            {{- if .Values.kubeconfigSecret }}
            - {name: clusters, mountPath: /etc/resolver/clusters, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- end }}
            {{- if $history.volume.enabled }}
            - {name: history, mountPath: /var/lib/resolver}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        {{- with $otlpSecret }}
        - name: otlp-tls
          secret:
            secretName: {{ quote . }}
        {{- end }}
        {{- if $mutual }}
        - name: tls
          secret:
            secretName: {{ .Values.tls.existingSecret | default (printf "%s-tls" $name) | quote }}
        {{- end }}
        {{- if $rules }}
        - name: rules
          configMap:
            name: {{ $name }}-rules
        {{- end }}
        {{- with .Values.kubeconfigSecret }}
        - name: clusters
          secret:
            secretName: {{ quote . }}
        # A kubeconfig's keys pass through temporary files, which should not reach a disk.
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
        {{- end }}
        {{- if $history.volume.enabled }}
        - name: history
          persistentVolumeClaim:
            claimName: {{ $history.volume.existingClaim | default (printf "%s-history" $name) | quote }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      topologySpreadConstraints:
        {{- range .Values.spreadOver }}
        - topologyKey: {{ quote . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "resolver.selector" $ | nindent 14 }}
        {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      {{- range $field, $value := pick .Values "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
