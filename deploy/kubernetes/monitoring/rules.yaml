# Made by `make deploy/kubernetes/monitoring/rules.yaml`.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: tickcast
  labels:
    release: kube-prometheus-stack
spec:
  # Each alert has an entry in the runbook in docs/operations.md, and cases in rules.test.yaml.
  groups:
    - name: tickcast-forecasts
      rules:
        - alert: TickcastDrift
          expr: |
            sum by (job, stream) (tickcast_drifting_series) / sum by (job, stream) (tickcast_series) > 0.25
            and sum by (job, stream) (increase(tickcast_events_total{type="drift", severity="warning"}[1h])) > 0
          for: 1m
          labels: { severity: warning }
          annotations:
            summary: "{{ $value | humanizePercentage }} of the series in {{ $labels.stream }} have changed their behaviour."
            runbook: docs/operations.md#tickcastdrift

        # The miss rate exceeds 1.5 times the nominal rate by over 3 percentage points.
        - alert: TickcastCoverageLost
          expr: |
            sum by (job, stream, horizon, level) (
              tickcast_coverage_ratio * ignoring (level) group_left tickcast_scored_outcomes
            ) / ignoring (level) group_left () (sum by (job, stream, horizon) (tickcast_scored_outcomes) > 150)
            < ignoring (horizon) group_left
            0.97 - 1.5 * (1 - max by (job, stream, level) (tickcast_coverage_target_ratio))
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: >-
              The {{ $labels.level }} intervals of {{ $labels.stream }} cover {{ $value | humanizePercentage }}
              at horizon {{ $labels.horizon }}.
            runbook: docs/operations.md#tickcastcoveragelost

        - alert: TickcastSkillBelowNoChange
          expr: |
            avg by (job, stream, horizon) (tickcast_skill_ratio) < -0.05
            and sum by (job, stream, horizon) (tickcast_scored_outcomes) > 150
          for: 1h
          labels: { severity: warning }
          annotations:
            summary: "{{ $labels.stream }} forecasts worse than no-change at horizon {{ $labels.horizon }}."
            runbook: docs/operations.md#tickcastskillbelownochange

        # The period is the schedule's longest gap, so nights and weekends without a refit do not count.
        - alert: TickcastModelOld
          expr: max by (job, stream) (tickcast_model_age_seconds > 4 * tickcast_refit_period_seconds + 600)
          for: 15m
          labels: { severity: warning }
          annotations:
            summary: "A series in {{ $labels.stream }} has waited {{ $value | humanizeDuration }} for a refit."
            runbook: docs/operations.md#tickcastmodelold

    - name: tickcast-input
      rules:
        - alert: TickcastLagging
          expr: |
            sum by (job, stream) (tickcast_source_lag_records) > 10000
            or sum by (job, stream) (tickcast_source_lag_bytes) > 1000000
          for: 10m
          labels: { severity: critical }
          annotations:
            summary: "{{ $labels.stream }} is behind its input."
            runbook: docs/operations.md#tickcastlagging

        - alert: TickcastFeedStale
          expr: sum by (job, stream) (tickcast_stale_series) / sum by (job, stream) (tickcast_series) > 0.5
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: "{{ $value | humanizePercentage }} of the series in {{ $labels.stream }} are overdue."
            runbook: docs/operations.md#tickcastfeedstale

        # A reason's time series is created with its first record, which increase() does not count.
        - alert: TickcastDeadLetters
          expr: |
            sum by (job, stream, reason) (
              (tickcast_rejects_total unless tickcast_rejects_total offset 15m) or increase(tickcast_rejects_total[15m])
            ) > 0
          labels: { severity: warning }
          annotations:
            summary: "{{ $labels.stream }} has rejected records: {{ $labels.reason }}."
            runbook: docs/operations.md#tickcastdeadletters

        - alert: TickcastInputGap
          expr: |
            sum by (job, stream) (
              (tickcast_input_gaps_total unless tickcast_input_gaps_total offset 1h)
              or increase(tickcast_input_gaps_total[1h])
            ) > 0
          labels: { severity: critical }
          annotations:
            summary: "{{ $labels.stream }} has lost input or state, and begun a new epoch."
            runbook: docs/operations.md#tickcastinputgap

    - name: tickcast-daemon
      rules:
        - alert: TickcastDown
          expr: up{job=~".*tickcast.*"} == 0 or absent(up{job=~".*tickcast.*"})
          for: 5m
          labels: { severity: critical }
          annotations:
            summary: Prometheus cannot scrape tickcast.
            runbook: docs/operations.md#tickcastdown

        - alert: TickcastNotReady
          expr: min by (job, stream) (tickcast_ready) == 0
          for: 10m
          labels: { severity: critical }
          annotations:
            summary: "{{ $labels.stream }} is not forecasting."
            runbook: docs/operations.md#tickcastnotready

        - alert: TickcastSnapshotsFailing
          expr: sum by (job, stream) (increase(tickcast_snapshots_total{outcome="failed"}[10m])) > 0
          labels: { severity: critical }
          annotations:
            summary: "{{ $labels.stream }} cannot write its snapshots."
            runbook: docs/operations.md#tickcastsnapshotsfailing

        - alert: TickcastReloadRefused
          expr: min by (job) (tickcast_config_last_reload_successful) == 0
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: The config on disk was refused, and the next start may fail.
            runbook: docs/operations.md#tickcastreloadrefused
