# promtool test rules deploy/prometheus/rules.test.yaml
# In each case the stream "bad" must raise the alert, and the others must not.
rule_files: [rules.yaml]
evaluation_interval: 1m

tests:
  - name: drift
    interval: 1m
    input_series:
      - { series: 'tickcast_series{stream="bad", status="ok"}', values: 10x120 }
      - { series: 'tickcast_drifting_series{stream="bad"}', values: 0x9 4x110 }
      - { series: 'tickcast_events_total{stream="bad", type="drift", severity="warning"}', values: 0x9 4x110 }
      - { series: 'tickcast_series{stream="large", status="ok"}', values: 5000x120 }
      - { series: 'tickcast_drifting_series{stream="large"}', values: 100x120 }
      - { series: 'tickcast_events_total{stream="large", type="drift", severity="warning"}', values: 0+50x120 }
    alert_rule_test:
      - { alertname: TickcastDrift, eval_time: 9m }
      - alertname: TickcastDrift
        eval_time: 15m
        exp_alerts:
          - exp_labels: { stream: bad, severity: warning }
            exp_annotations:
              summary: 40% of the series in bad have changed their behaviour.
              runbook: docs/operations.md#tickcastdrift
      - { alertname: TickcastDrift, eval_time: 90m }

  - name: coverage, weighted across replicas
    interval: 1m
    input_series:
      - { series: 'tickcast_coverage_ratio{stream="bad", instance="a", horizon="1", level="0.95"}', values: 0.75x30 }
      - { series: 'tickcast_coverage_ratio{stream="bad", instance="a", horizon="1", level="0.68"}', values: 0.6x30 }
      - { series: 'tickcast_scored_outcomes{stream="bad", instance="a", horizon="1"}', values: 250x30 }
      - { series: 'tickcast_coverage_target_ratio{stream="bad", instance="a", level="0.95"}', values: 0.95x30 }
      - { series: 'tickcast_coverage_target_ratio{stream="bad", instance="a", level="0.68"}', values: 0.68x30 }
      - { series: 'tickcast_coverage_ratio{stream="wide", instance="a", horizon="1", level="0.95"}', values: 0.5x30 }
      - { series: 'tickcast_coverage_ratio{stream="wide", instance="b", horizon="1", level="0.95"}', values: 0.95x30 }
      - { series: 'tickcast_scored_outcomes{stream="wide", instance="a", horizon="1"}', values: 4x30 }
      - { series: 'tickcast_scored_outcomes{stream="wide", instance="b", horizon="1"}', values: 5000x30 }
      - { series: 'tickcast_coverage_target_ratio{stream="wide", instance="a", level="0.95"}', values: 0.95x30 }
      - { series: 'tickcast_coverage_ratio{stream="young", instance="a", horizon="1", level="0.95"}', values: 0.5x30 }
      - { series: 'tickcast_scored_outcomes{stream="young", instance="a", horizon="1"}', values: 4x30 }
      - { series: 'tickcast_coverage_target_ratio{stream="young", instance="a", level="0.95"}', values: 0.95x30 }
    alert_rule_test:
      - { alertname: TickcastCoverageLost, eval_time: 10m }
      - alertname: TickcastCoverageLost
        eval_time: 20m
        exp_alerts:
          - exp_labels: { stream: bad, horizon: "1", level: "0.95", severity: warning }
            exp_annotations:
              summary: The 0.95 intervals of bad cover 75% at horizon 1.
              runbook: docs/operations.md#tickcastcoveragelost

  - name: skill
    interval: 1m
    input_series:
      - { series: 'tickcast_skill_ratio{stream="bad", horizon="1"}', values: -0.2x90 }
      - { series: 'tickcast_scored_outcomes{stream="bad", horizon="1"}', values: 250x90 }
      - { series: 'tickcast_skill_ratio{stream="random-walk", horizon="1"}', values: -0.01x90 }
      - { series: 'tickcast_scored_outcomes{stream="random-walk", horizon="1"}', values: 250x90 }
      - { series: 'tickcast_skill_ratio{stream="young", horizon="1"}', values: -0.2x90 }
      - { series: 'tickcast_scored_outcomes{stream="young", horizon="1"}', values: 10x90 }
    alert_rule_test:
      - { alertname: TickcastSkillBelowNoChange, eval_time: 30m }
      - alertname: TickcastSkillBelowNoChange
        eval_time: 70m
        exp_alerts:
          - exp_labels: { stream: bad, horizon: "1", severity: warning }
            exp_annotations:
              summary: bad forecasts worse than no-change at horizon 1.
              runbook: docs/operations.md#tickcastskillbelownochange

  - name: model age, by each stream's schedule
    interval: 1m
    input_series:
      - { series: 'tickcast_model_age_seconds{stream="bad"}', values: 0+60x120 }
      - { series: 'tickcast_refit_period_seconds{stream="bad"}', values: 900x120 }
      - { series: 'tickcast_model_age_seconds{stream="nightly"}', values: 70000+60x120 }
      - { series: 'tickcast_refit_period_seconds{stream="nightly"}', values: 86400x120 }
    alert_rule_test:
      - { alertname: TickcastModelOld, eval_time: 60m }
      - alertname: TickcastModelOld
        eval_time: 120m
        exp_alerts:
          - exp_labels: { stream: bad, severity: warning }
            exp_annotations:
              summary: A series in bad has waited 2h 0m 0s for a refit.
              runbook: docs/operations.md#tickcastmodelold

  - name: lag
    interval: 1m
    input_series:
      - { series: 'tickcast_source_lag_records{stream="bad", instance="a"}', values: 6000x20 }
      - { series: 'tickcast_source_lag_records{stream="bad", instance="b"}', values: 6000x20 }
      - { series: 'tickcast_source_lag_bytes{stream="bad-file"}', values: 5000000x20 }
      - { series: 'tickcast_source_lag_records{stream="burst"}', values: 0x9 900000x4 0x5 }
      - { series: 'tickcast_source_lag_bytes{stream="file"}', values: 50000x20 }
    alert_rule_test:
      - alertname: TickcastLagging
        eval_time: 14m
        exp_alerts:
          - exp_labels: { stream: bad, severity: critical }
            exp_annotations: { summary: bad is behind its input., runbook: "docs/operations.md#tickcastlagging" }
          - exp_labels: { stream: bad-file, severity: critical }
            exp_annotations: { summary: bad-file is behind its input., runbook: "docs/operations.md#tickcastlagging" }

  - name: stale feed
    interval: 1m
    input_series:
      - { series: 'tickcast_series{stream="bad", status="ok"}', values: 8x20 }
      - { series: 'tickcast_series{stream="bad", status="warming"}', values: 2x20 }
      - { series: 'tickcast_stale_series{stream="bad"}', values: 9x20 }
      - { series: 'tickcast_series{stream="one-delisted", status="ok"}', values: 10x20 }
      - { series: 'tickcast_stale_series{stream="one-delisted"}', values: 1x20 }
      - { series: 'tickcast_series{stream="empty", status="ok"}', values: 0x20 }
      - { series: 'tickcast_stale_series{stream="empty"}', values: 0x20 }
    alert_rule_test:
      - alertname: TickcastFeedStale
        eval_time: 15m
        exp_alerts:
          - exp_labels: { stream: bad, severity: warning }
            exp_annotations:
              summary: 90% of the series in bad are overdue.
              runbook: docs/operations.md#tickcastfeedstale

  - name: dead letters, from the first of a reason
    interval: 1m
    input_series:
      - { series: 'tickcast_rejects_total{stream="bad", reason="late"}', values: _x30 1x40 2x20 }
      - { series: 'tickcast_rejects_total{stream="clean", reason="malformed"}', values: 0x90 }
    alert_rule_test:
      - alertname: TickcastDeadLetters
        eval_time: 35m
        exp_alerts: &late
          - exp_labels: { stream: bad, reason: late, severity: warning }
            exp_annotations:
              summary: "bad has rejected records: late."
              runbook: docs/operations.md#tickcastdeadletters
      - { alertname: TickcastDeadLetters, eval_time: 60m }
      - { alertname: TickcastDeadLetters, eval_time: 75m, exp_alerts: *late }

  - name: a gap that is found before the first scrape
    interval: 1m
    input_series:
      - { series: 'tickcast_input_gaps_total{stream="bad"}', values: 1x90 }
      - { series: 'tickcast_input_gaps_total{stream="whole"}', values: 0x90 }
    alert_rule_test:
      - alertname: TickcastInputGap
        eval_time: 5m
        exp_alerts:
          - exp_labels: { stream: bad, severity: critical }
            exp_annotations:
              summary: bad has lost input or state, and begun a new epoch.
              runbook: docs/operations.md#tickcastinputgap
      - { alertname: TickcastInputGap, eval_time: 80m }

  - name: down, and then gone
    interval: 1m
    input_series:
      - { series: 'up{job="tickcast", instance="bad"}', values: 1x9 0x10 stale }
      - { series: 'up{job="other"}', values: 0x40 }
    alert_rule_test:
      - { alertname: TickcastDown, eval_time: 12m }
      - alertname: TickcastDown
        eval_time: 18m
        exp_alerts:
          - exp_labels: { job: tickcast, instance: bad, severity: critical }
            exp_annotations: &down
              summary: Prometheus cannot scrape tickcast.
              runbook: docs/operations.md#tickcastdown
      - alertname: TickcastDown
        eval_time: 35m
        exp_alerts:
          - { exp_labels: { severity: critical }, exp_annotations: *down }

  - name: not ready
    interval: 1m
    input_series:
      - { series: 'tickcast_ready{stream="bad", instance="a"}', values: 0x20 }
      - { series: 'tickcast_ready{stream="bad", instance="b"}', values: 1x20 }
      - { series: 'tickcast_ready{stream="restarted"}', values: 1x11 0x3 1x5 }
    alert_rule_test:
      - alertname: TickcastNotReady
        eval_time: 15m
        exp_alerts:
          - exp_labels: { stream: bad, severity: critical }
            exp_annotations: { summary: bad is not forecasting., runbook: "docs/operations.md#tickcastnotready" }

  - name: snapshots
    interval: 1m
    input_series:
      - { series: 'tickcast_snapshots_total{stream="bad", outcome="failed"}', values: 0x9 1+1x9 10x30 }
      - { series: 'tickcast_snapshots_total{stream="good", outcome="failed"}', values: 0x50 }
      - { series: 'tickcast_snapshots_total{stream="good", outcome="written"}', values: 0+1x50 }
    alert_rule_test:
      - alertname: TickcastSnapshotsFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: { stream: bad, severity: critical }
            exp_annotations:
              summary: bad cannot write its snapshots.
              runbook: docs/operations.md#tickcastsnapshotsfailing
      - { alertname: TickcastSnapshotsFailing, eval_time: 40m }

  - name: reload
    interval: 1m
    input_series:
      - { series: 'tickcast_config_last_reload_successful{job="bad"}', values: 0x10 }
      - { series: 'tickcast_config_last_reload_successful{job="corrected"}', values: 0x2 1x7 }
    alert_rule_test:
      - alertname: TickcastReloadRefused
        eval_time: 8m
        exp_alerts:
          - exp_labels: { job: bad, severity: warning }
            exp_annotations:
              summary: The config on disk was refused, and the next start may fail.
              runbook: docs/operations.md#tickcastreloadrefused
