# Example alerts for Prometheus. The first two expect the scrape job to be named "berth". With
# several installations in one Prometheus, add the label that tells them apart to each `by`.
groups:
  - name: berth-server
    rules:
      - alert: BerthServerDown
        expr: up{job="berth"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Run `berth doctor` there."
      - alert: BerthHasNoLeader
        expr: absent(berth_leader{job="berth"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No server leads, so no job is taken or started. Running jobs go on.
      - alert: BerthSchedulingPaused
        expr: berth_scheduling_paused == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No job can start. `berth server status` says why.
      - alert: BerthCommitsFail
        expr: increase(berth_commit_failures_total[2m]) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The database refuses writes, so no job is taken or started.
      - alert: BerthCommitsSlow
        expr: histogram_quantile(0.9, sum by (job, le) (rate(berth_commit_duration_seconds_bucket[10m]))) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The database is slow, and every submission and start waits for it.
      - alert: BerthPassesSlow
        expr: histogram_quantile(0.9, sum by (job, le) (rate(berth_pass_duration_seconds_bucket[10m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Scheduling passes take over a second, in which the server answers nobody.
      - alert: BerthDiskFilling
        expr: berth_state_disk_free_bytes / berth_state_disk_size_bytes < 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The state folder's disk on {{ $labels.instance }} is nearly full."
      - alert: BerthConfigRefused
        expr: berth_config_refused == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The config file is refused, and the server could not restart with it.
      - alert: BerthCertificateExpires
        expr: berth_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} has less than 14 days left."
      - alert: BerthApiErrors
        expr: >-
          sum by (job) (rate(berth_api_errors_total{code=~"internal|unavailable"}[10m]))
          / sum by (job) (rate(berth_api_calls_total[10m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of calls fail through no fault of their callers.
      - alert: BerthBridgeBroken
        expr: berth_bridge_problems > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A bridge does not work. `berth server status` says why.
      - alert: BerthWebhookFailing
        expr: >-
          increase(berth_webhook_failures_total[15m]) > 0
          unless increase(berth_webhook_deliveries_total[15m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Webhook {{ $labels.webhook }} takes no notices."

  - name: berth-cluster
    rules:
      - alert: BerthPoolUnhealthy
        expr: berth_pool_health{health!="healthy"} == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.pool }} is {{ $labels.health }}. `berth pools` says why."
      - alert: BerthAgentsDisconnected
        expr: berth_agents{state="disconnected"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.pool }} has lost agents. `berth agents` lists them."
      - alert: BerthGpusUnavailable
        expr: >-
          sum by (job, pool) (berth_gpus_unavailable)
          / sum by (job, pool) (berth_gpus_unavailable + berth_gpus_idle + berth_gpus_allocated) > 0.1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Over 10% of the GPUs of pool {{ $labels.pool }} are out of use. See `berth nodes`."
      - alert: BerthGpusFragmented
        expr: >-
          sum by (job) (berth_gpus_fragmented)
          / sum by (job) (berth_gpus_idle + berth_gpus_allocated) > 0.2
          and sum by (job) (berth_jobs_waiting{reason="fragmentation"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Over 20% of the GPUs idle on partly used nodes, while jobs wait for larger gaps.
      - alert: BerthJobsWaitLong
        expr: berth_oldest_waiting_job_age_seconds > 86400
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "A job over a day old waits in queue {{ $labels.queue }}. `berth why` says why."
      - alert: BerthReplicasLost
        expr: sum by (job) (increase(berth_restarts_total{reason="lost"}[30m])) > 10
        labels: {severity: warning}
        annotations:
          summary: Jobs keep losing replicas. Look for failing nodes in `berth nodes`.
