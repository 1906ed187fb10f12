# A Prometheus rules file. The chart's PrometheusRule holds the same groups.
groups:
  - name: workload-resolver
    rules:
      - alert: ResolverAbsent
        expr: absent(resolver_ready)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No resolver is being scraped.
          description: Every replica is down, or Prometheus cannot reach the admin port.

      - alert: ResolverUnavailable
        expr: max by (namespace, job) (resolver_ready) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica answers lookups.
          description: No replica of {{ $labels.job }} has finished its first sync. /readyz says why.

      - alert: ResolverRestarting
        expr: >-
          changes(process_start_time_seconds[30m]) > 2
          and on (job, instance) max_over_time(resolver_ready[30m])
        labels: {severity: warning}
        annotations:
          summary: A replica keeps restarting, and loses what is in memory each time.
          description: See whether {{ $labels.instance }} reaches its memory limit.

      - alert: ResolverClusterNotSynced
        expr: resolver_cluster_synced == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A cluster has never been read.
          description: "{{ $labels.instance }} cannot sync cluster {{ $labels.cluster }}. Its log says why."

      - alert: ResolverStale
        expr: resolver_cluster_stale == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Answers are marked stale, and OTLP and Mixer leave names out.
          description: "{{ $labels.instance }} cannot keep up with cluster {{ $labels.cluster }}, or with a namespace of it."

      - alert: ResolverWatchBehind
        expr: resolver_watch_age_seconds > 300 unless resolver_watch_forbidden == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A watch has been failing or lagging for minutes.
          description: "{{ $labels.instance }} is behind on {{ $labels.resource }}."

      # A resolver that watches single namespaces is not meant to read Nodes and the like.
      - alert: ResolverWatchForbidden
        expr: >-
          resolver_watch_forbidden == 1
          unless (
            resolver_watch_forbidden{watched_namespace=""}
            and on (job, instance) resolver_watch_up{watched_namespace!=""}
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: RBAC refuses a kind that owner chains lead to.
          description: Add {{ $labels.resource }} to the chart's rbac.extraRules.

      - alert: ResolverChainsIncomplete
        expr: >-
          sum by (namespace, job) (rate(resolver_incomplete_chains_total[10m]))
          / sum by (namespace, job) (rate(resolver_lookups_total{outcome="pod"}[10m])) > 0.05
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Many owner chains cannot be read to their end.
          description: "{{ $value | humanizePercentage }} of the pods found. Run `resolver audit`."

      - alert: ResolverHistoryFull
        expr: rate(resolver_history_evictions_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Deleted pods are forgotten before the retention ends.
          description: Raise --max-history, or lower --retention, for cluster {{ $labels.cluster }}.

      - alert: ResolverHistoryWritesFailing
        expr: rate(resolver_history_failures_total{operation!="read"}[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The history database is not taking writes.
          description: The log of {{ $labels.instance }} says why. Present answers are not affected.

      - alert: ResolverHistoryReadsFailing
        expr: rate(resolver_history_failures_total{operation="read"}[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Lookups that need the history database get UNAVAILABLE.
          description: The log of {{ $labels.instance }} says why. Present answers are not affected.

      - alert: ResolverHistoryBehind
        expr: resolver_history_lag_seconds > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The history database lags, and a restart would leave that time as a gap.
          description: "{{ $labels.instance }} is {{ $value | humanizeDuration }} behind."

      - alert: ResolverRefusingCalls
        expr: rate(resolver_calls_refused_total[5m]) > 1 or rate(resolver_waits_refused_total[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Calls are refused, or answered without the wait that they asked for.
          description: Callers of {{ $labels.instance }} pass a limit or send malformed requests.

      - alert: ResolverOtlpFailing
        expr: >-
          sum by (namespace, job) (rate(resolver_otlp_requests_total{outcome!~"forwarded.*"}[5m]))
          / sum by (namespace, job) (rate(resolver_otlp_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Telemetry is not reaching upstream.
          description: "{{ $value | humanizePercentage }} of the exports fail. Their outcome label says why."

      # Some senders never name a pod, so the share is compared with its own past.
      - alert: ResolverOtlpMatchesFalling
        expr: >-
          sum by (namespace, job) (rate(resolver_otlp_resources_total{match!~"unknown|contradicted|unnamed"}[10m]))
          / sum by (namespace, job) (rate(resolver_otlp_resources_total[10m]))
          < 0.8
          * sum by (namespace, job) (rate(resolver_otlp_resources_total{match!~"unknown|contradicted|unnamed"}[1d]))
          / sum by (namespace, job) (rate(resolver_otlp_resources_total[1d]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Less telemetry than usual is matched to a pod.
          description: "{{ $value | humanizePercentage }} of the resources match. --log-level=debug shows why others do not."

      - alert: ResolverCertificateExpiring
        expr: >-
          resolver_tls_renewal_timestamp_seconds < time()
          and resolver_tls_expiry_timestamp_seconds > time()
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A certificate is about to expire.
          description: Renew the {{ $labels.file }} file of {{ $labels.instance }}.

      - alert: ResolverCertificateExpired
        expr: resolver_tls_expiry_timestamp_seconds <= time()
        labels: {severity: critical}
        annotations:
          summary: A certificate has expired, so callers cannot connect although probes pass.
          description: Renew the {{ $labels.file }} file of {{ $labels.instance }}.

      - alert: ResolverSaturated
        expr: rate(process_cpu_seconds_total[5m]) > 0.85 and on (job, instance) resolver_ready
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A replica uses nearly all of its one core.
          description: Add replicas, or have the callers of {{ $labels.instance }} send batches.
