# For `promtool test rules`. In each case all is well for an hour, and then the fault begins.
rule_files: [../../deploy/alerts/rules.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="berth",instance="a"}', values: 1x60 0x80}
    alert_rule_test:
      - {eval_time: 1h, alertname: BerthServerDown}
      - eval_time: 2h5m
        alertname: BerthServerDown
        exp_alerts:
          - exp_labels: {severity: warning, job: berth, instance: a}
            exp_annotations:
              summary: "a does not answer. Run `berth doctor` there."
  - interval: 1m
    input_series:
      - {series: 'berth_leader{job="berth",instance="a"}', values: 1x60 0x80}
      - {series: 'berth_leader{job="berth",instance="b"}', values: 0x140}
    alert_rule_test:
      - {eval_time: 1h, alertname: BerthHasNoLeader}
      - eval_time: 2h5m
        alertname: BerthHasNoLeader
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No server leads, so no job is taken or started. Running jobs go on."
  - interval: 1m
    input_series:
      - {series: 'berth_scheduling_paused', values: 0x60 1x80}
    alert_rule_test:
      - {eval_time: 1h, alertname: BerthSchedulingPaused}
      - eval_time: 2h5m
        alertname: BerthSchedulingPaused
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No job can start. `berth server status` says why."
  - interval: 1m
    input_series:
      - {series: 'berth_commit_failures_total', values: 0x57 1x2 1+60x80}
    alert_rule_test:
      - {eval_time: 1h, alertname: BerthCommitsFail}
      - eval_time: 2h5m
        alertname: BerthCommitsFail
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "The database refuses writes, so no job is taken or started."
  - interval: 1m
    input_series:
      - {series: 'berth_commit_duration_seconds_bucket{job="berth",le="0.5"}', values: 0+10x60 600x80}
      - {series: 'berth_commit_duration_seconds_bucket{job="berth",le="1"}', values: 0+10x140}
      - {series: 'berth_commit_duration_seconds_bucket{job="berth",le="+Inf"}', values: 0+10x140}
    alert_rule_test:
      - {eval_time: 1h, alertname: BerthCommitsSlow}
      - eval_time: 2h5m
        alertname: BerthCommitsSlow
        exp_alerts:
          - exp_labels: {severity: warning, job: berth}
            exp_annotations:
              summary: "The database is slow, and every submission and start waits for it."
  - interval: 1m
    input_series:
      - {series: 'berth_pass_duration_seconds_bucket{job="berth",le="1"}', values: 0+10x60 600x80}
      - {series: 'berth_pass_duration_seconds_bucket{job="berth",le="5"}', values: 0+10x140}
      - {series: 'berth_pass_duration_seconds_bucket{job="berth",le="+Inf"}', values: 0+10x140}
    alert_rule_test:
      - {eval_time: 1h, alertname: BerthPassesSlow}
      - eval_time: 2h5m
        alertname: BerthPassesSlow
        exp_alerts:
          - exp_labels: {severity: warning, job: berth}
            exp_annotations:
              summary: "Scheduling passes take over a second, in which the server answers nobody."
  - interval: 1m
    input_series:
      - {series: 'berth_state_disk_free_bytes{instance="a"}', values: 11x60 9x80}
      - {series: 'berth_state_disk_size_bytes{instance="a"}', values: 100x140}
    alert_rule_test:
      - {eval_time: 1h, alertname: BerthDiskFilling}
      - eval_time: 2h5m
        alertname: BerthDiskFilling
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "The state folder's disk on a is nearly full."
  - interval: 1m
    input_series:
      - {series: 'berth_config_refused', values: 0x60 1x80}
    alert_rule_test:
      - {eval_time: 1h, alertname: BerthConfigRefused}
      - eval_time: 2h5m
        alertname: BerthConfigRefused
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The config file is refused, and the server could not restart with it."
  - interval: 1m
    input_series:
      - {series: 'berth_certificate_expiry_timestamp_seconds{instance="a"}', values: 1215000x140}
    alert_rule_test:
      - {eval_time: 1h, alertname: BerthCertificateExpires}
      - eval_time: 2h5m
        alertname: BerthCertificateExpires
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "The certificate of a has less than 14 days left."
  - interval: 1m
    input_series:
      - {series: 'berth_api_calls_total{job="berth"}', values: 0+100x140}
      - {series: 'berth_api_errors_total{job="berth",code="denied"}', values: 0+50x140}
      - {series: 'berth_api_errors_total{job="berth",code="internal"}', values: 0x60 0+10x80}
    alert_rule_test:
      - {eval_time: 1h, alertname: BerthApiErrors}
      - eval_time: 2h5m
        alertname: BerthApiErrors
        exp_alerts:
          - exp_labels: {severity: warning, job: berth}
            exp_annotations:
              summary: "Over 5% of calls fail through no fault of their callers."
  - interval: 1m
    input_series:
      - {series: 'berth_bridge_problems', values: 0x60 2x80}
    alert_rule_test:
      - {eval_time: 1h, alertname: BerthBridgeBroken}
      - eval_time: 2h5m
        alertname: BerthBridgeBroken
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "A bridge does not work. `berth server status` says why."
  - interval: 1m
    input_series:
      - {series: 'berth_webhook_failures_total{webhook="a"}', values: 0+1x140}
      - {series: 'berth_webhook_deliveries_total{webhook="a"}', values: 0+1x60 60x80}
    alert_rule_test:
      - {eval_time: 1h, alertname: BerthWebhookFailing}
      - eval_time: 2h5m
        alertname: BerthWebhookFailing
        exp_alerts:
          - exp_labels: {severity: warning, webhook: a}
            exp_annotations:
              summary: "Webhook a takes no notices."
  - interval: 1m
    input_series:
      - {series: 'berth_pool_health{pool="a",health="healthy"}', values: 1x60 0x80}
      - {series: 'berth_pool_health{pool="a",health="offline"}', values: 0x60 1x80}
    alert_rule_test:
      - {eval_time: 1h, alertname: BerthPoolUnhealthy}
      - eval_time: 2h5m
        alertname: BerthPoolUnhealthy
        exp_alerts:
          - exp_labels: {severity: warning, pool: a, health: offline}
            exp_annotations:
              summary: "Pool a is offline. `berth pools` says why."
  - interval: 1m
    input_series:
      - {series: 'berth_agents{pool="a",state="working"}', values: 2x60 1x80}
      - {series: 'berth_agents{pool="a",state="disconnected"}', values: 0x60 1x80}
    alert_rule_test:
      - {eval_time: 1h, alertname: BerthAgentsDisconnected}
      - eval_time: 2h5m
        alertname: BerthAgentsDisconnected
        exp_alerts:
          - exp_labels: {severity: warning, pool: a, state: disconnected}
            exp_annotations:
              summary: "Pool a has lost agents. `berth agents` lists them."
  - interval: 1m
    input_series:
      - {series: 'berth_gpus_unavailable{job="berth",pool="a"}', values: 8x60 16x80}
      - {series: 'berth_gpus_idle{job="berth",pool="a"}', values: 12x60 4x80}
      - {series: 'berth_gpus_allocated{job="berth",pool="a"}', values: 80x140}
    alert_rule_test:
      - {eval_time: 1h, alertname: BerthGpusUnavailable}
      - eval_time: 2h5m
        alertname: BerthGpusUnavailable
        exp_alerts:
          - exp_labels: {severity: warning, job: berth, pool: a}
            exp_annotations:
              summary: "Over 10% of the GPUs of pool a are out of use. See `berth nodes`."
  - interval: 1m
    input_series:
      - {series: 'berth_gpus_fragmented{job="berth",pool="a"}', values: 30x140}
      - {series: 'berth_gpus_idle{job="berth",pool="a"}', values: 30x140}
      - {series: 'berth_gpus_allocated{job="berth",pool="a"}', values: 70x140}
      - {series: 'berth_jobs_waiting{job="berth",reason="fragmentation"}', values: _x61 1x80}
    alert_rule_test:
      - {eval_time: 1h, alertname: BerthGpusFragmented}
      - eval_time: 2h5m
        alertname: BerthGpusFragmented
        exp_alerts:
          - exp_labels: {severity: warning, job: berth}
            exp_annotations:
              summary: "Over 20% of the GPUs idle on partly used nodes, while jobs wait for larger gaps."
  - interval: 1m
    input_series:
      - {series: 'berth_oldest_waiting_job_age_seconds{queue="a"}', values: 82800+60x140}
    alert_rule_test:
      - {eval_time: 1h, alertname: BerthJobsWaitLong}
      - eval_time: 2h5m
        alertname: BerthJobsWaitLong
        exp_alerts:
          - exp_labels: {severity: info, queue: a}
            exp_annotations:
              summary: "A job over a day old waits in queue a. `berth why` says why."
  - interval: 1m
    input_series:
      - {series: 'berth_restarts_total{job="berth",reason="lost"}', values: 0x60 0+1x80}
      - {series: 'berth_restarts_total{job="berth",reason="exited"}', values: 0+5x140}
    alert_rule_test:
      - {eval_time: 1h, alertname: BerthReplicasLost}
      - eval_time: 2h5m
        alertname: BerthReplicasLost
        exp_alerts:
          - exp_labels: {severity: warning, job: berth}
            exp_annotations:
              summary: "Jobs keep losing replicas. Look for failing nodes in `berth nodes`."
