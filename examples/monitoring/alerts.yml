# Prometheus alert rules for the output of `filedge-dagster status --prometheus`. Adapt the times to your feeds.
groups:
  - name: filedge
    rules:
      - alert: FiledgeFileRefused
        expr: filedge_standing_failures > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.entry }} has refused {{ $value }} files that are still in its folder"
      - alert: FiledgeFindingStands
        expr: filedge_standing_findings{severity="error"} > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.entry }} has {{ $value }} errors. See filedge-dagster status"
      - alert: FiledgeFileWaiting
        expr: time() - (filedge_oldest_waiting_timestamp_seconds > 0) > 3600
        labels: {severity: warning}
        annotations:
          summary: "A file of {{ $labels.entry }} has waited for more than an hour"
      - alert: FiledgeNothingCommitted
        expr: time() - (filedge_last_committed_timestamp_seconds > 0) > 26 * 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.entry }} has committed nothing for more than a day"
      - alert: FiledgeAlertsUnsent
        expr: filedge_unsent_alerts > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Alerts of {{ $labels.entry }} are not reaching their addresses"
      - alert: FiledgeMetricsMissing
        expr: absent(filedge_deliveries)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "filedge-dagster status has not been collected"
