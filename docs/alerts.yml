# Prometheus alert rules for holdfast's exporters. See guides/alerting.md.
# A queue that fills within a minute or two loses data before HoldfastQueueFullSoon fires,
# and no rule sees what the SDK's own batch processors drop.
groups:
  - name: holdfast
    rules:
      - alert: HoldfastLosingData
        expr: increase(holdfast_export_lost_total[10m]) > 0
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.holdfast_name }} on {{ $labels.instance }} is losing data"
          description: "About {{ $value | humanize }} items in 10 minutes. The program's error handler has the cause."

      - alert: HoldfastQueueFullSoon
        expr: >
          holdfast_queue_size_bytes > 0.9 * holdfast_queue_capacity_bytes
          or predict_linear(holdfast_queue_size_bytes[5m], 15 * 60) > holdfast_queue_capacity_bytes
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.holdfast_name }} on {{ $labels.instance }} is running out of room"
          description: "Its queue ({{ $labels.holdfast_queue_storage }}) is nearly full, or will be within 15 minutes."

      - alert: HoldfastFailingForLong
        expr: holdfast_breaker_state{holdfast_component="exporter"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.holdfast_name }} on {{ $labels.instance }} has been failing for 5 minutes"

      - alert: HoldfastDataIsLate
        expr: holdfast_queue_oldest_age_seconds > 10 * 60
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.holdfast_name }} on {{ $labels.instance }} holds data that is {{ $value | humanizeDuration }} old"
