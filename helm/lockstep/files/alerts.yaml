# Prometheus rules for Lockstep. Scrape all of one pipeline's processes under one `job`.
# Every selector has the same matcher on `job`, which the Helm chart narrows to its own release.
groups:
  - name: lockstep-expiry
    # A service that is down exports nothing, while the binlog and the topics go on ageing. So four figures are
    # recorded for each pipeline, and the alerts use their last values. Each comes at half the retention, or after a
    # week, since Prometheus itself forgets after 15 days by default.
    rules:
      - record: job:lockstep_captured_timestamp_seconds:max
        expr: max by (job) (lockstep_capture_source_timestamp_seconds{job!=""} > 0)
      # A table's lag includes capture's, and with no rows in Kafka it has none to lose.
      - record: job:lockstep_loaded_timestamp_seconds:min
        expr: time() - max by (job) (lockstep_table_lag_seconds{job!=""} * (lockstep_table_lag_rows{job!=""} > bool 0))
      - record: job:lockstep_binlog_retention_seconds:min
        expr: min by (job) (lockstep_capture_binlog_retention_seconds{job!=""})
      - record: job:lockstep_kafka_retention_seconds:min
        expr: min by (job) (lockstep_kafka_retention_seconds{job!=""})

      - alert: LockstepBinlogExpiring
        expr: |
          time() - last_over_time(job:lockstep_captured_timestamp_seconds:max{job!=""}[30d])
            > on (job) clamp_max(last_over_time(job:lockstep_binlog_retention_seconds:min{job!=""}[30d]) / 2, 7 * 86400)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: MySQL may purge binlog that {{ $labels.job }} has not read
          description: >-
            Capture is {{ $value | humanizeDuration }} behind. Get it running, or raise the binlog's retention.
            After a purge, every table is read again.

      - alert: LockstepRowsExpiring
        expr: |
          time() - last_over_time(job:lockstep_loaded_timestamp_seconds:min{job!=""}[30d])
            > on (job) clamp_max(last_over_time(job:lockstep_kafka_retention_seconds:min{job!=""}[30d]) / 2, 7 * 86400)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Kafka may delete rows that {{ $labels.job }} has not loaded
          description: >-
            Rows may have waited for {{ $value | humanizeDuration }}. `lockstep status` shows what for. Clear that,
            or raise kafka.retention. A table whose rows expire is read again.

  - name: lockstep
    rules:
      - alert: LockstepServiceDown
        expr: |
          group by (job, service) (last_over_time(lockstep_service_restarts_total{job!=""}[1d]))
            unless group by (job, service) (lockstep_service_restarts_total{job!=""})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No {{ $labels.service }} of {{ $labels.job }} is running
          description: The last line of its log names the cause and the fix.

      - alert: LockstepServiceFailing
        expr: sum by (job, service) (increase(lockstep_service_restarts_total{job!=""}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.service }} of {{ $labels.job }} keeps starting over
          description: A server is probably down. The log's warnings say which.

      - alert: LockstepTableParked
        expr: max by (job, table, service) (lockstep_table_parked{job!=""}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} is parked in {{ $labels.job }}"
          description: The log of {{ $labels.service }} names the cause and the fix. Other tables keep flowing.

      - alert: LockstepCaptureBehind
        expr: time() - job:lockstep_captured_timestamp_seconds:max{job!=""} > 300
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The capture of {{ $labels.job }} is {{ $value | humanizeDuration }} behind MySQL
          description: Look at its CPU, at Kafka, and at the source's own lag if it is a replica.

      - alert: LockstepTableBehind
        expr: |
          max by (job, table) (lockstep_table_lag_seconds{job!=""}) > 300
            unless max by (job, table) (lockstep_table_paused{job!=""}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.table }} is {{ $value | humanizeDuration }} behind in {{ $labels.job }}"
          description: "`lockstep status` shows what it waits for. If it is streaming, add writers."

      - alert: LockstepLoadsFailing
        expr: sum by (job) (rate(lockstep_writer_load_failures_total{job!=""}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Doris keeps refusing loads of {{ $labels.job }}
          description: The rows wait in Kafka. The writers' logs have Doris's answers.

      # A table's counter appears with its first letter, which increase() alone would miss.
      - alert: LockstepDeadLetters
        expr: |
          sum by (job, table) (
            (lockstep_dead_letters_total{job!=""} unless lockstep_dead_letters_total{job!=""} offset 1h)
              or increase(lockstep_dead_letters_total{job!=""}[1h])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: Doris lacks rows of {{ $labels.table }} in {{ $labels.job }}
          description: They are on the dead-letter topic, with the reason. Remove the cause, then run `lockstep redrive`.
