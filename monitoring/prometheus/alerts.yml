groups:
  - name: serving
    rules:
      - alert: ManyleafDown
        expr: up{job="manyleaf"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The server does not answer, or it refuses the key that Prometheus has.

      - alert: ManyleafDatabaseDown
        expr: manyleaf_database_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The database cannot be used. Models in memory answer, but nothing else does.

      # Probes and scrapes would dilute the share on a quiet server.
      - alert: ManyleafServerErrors
        expr: |
          sum without (status, code) (rate(manyleaf_errors_total{status=~"5.."}[3m]))
            > 0.01 * sum without (route) (
              rate(manyleaf_request_seconds_count{route!~"/healthz|/readyz|/metrics|/v2/health/live|/v2/.*/ready"}[3m]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of requests get a 5xx. Look for overload or a damaged model.

      - alert: ManyleafSlowPredictions
        expr: |
          histogram_quantile(
            0.99, rate(manyleaf_request_seconds_bucket{route=~"/predict|/v2/.*/infer"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of predictions take more than a second.

      - alert: ManyleafDamagedModel
        expr: manyleaf_damaged_models > 0
        labels: {severity: critical}
        annotations:
          summary: A model file does not load. The log names it; restore it from a backup.

      - alert: ManyleafUnseenCategories
        expr: |
          rate(manyleaf_unseen_categories_total[15m])
            / ignoring (feature) group_left rate(manyleaf_predicted_rows_total[15m]) > 0.05
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of the rows sent to {{ $labels.model }} hold a value of
            {{ or $labels.feature "some feature" }} that training never saw.

  - name: jobs
    rules:
      - alert: ManyleafJobWorkerDown
        expr: manyleaf_job_worker_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The job worker is down, so no job runs. The log has the cause.

      # A nightly job that fails counts; one that someone mends and soon runs again does not.
      - alert: ManyleafJobsFailing
        expr: |
          increase(manyleaf_finished_jobs_total{status="failed"}[1h])
            > ignoring (status) increase(manyleaf_finished_jobs_total{status="succeeded"}[1h])
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: More jobs failed than succeeded in the last hour. GET /jobs gives the reasons.

      # A restart puts a running job back in the queue for a moment, with its full age.
      - alert: ManyleafQueueStuck
        expr: manyleaf_oldest_queued_job_seconds > 3600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A job has waited for over an hour.

      - alert: ManyleafQueueNearlyFull
        expr: manyleaf_jobs{status="queued"} / ignoring (status) manyleaf_job_queue_limit >= 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The queue is {{ $value | humanizePercentage }} full. At 100%, new jobs get 429.

      - alert: ManyleafDiskNearlyFull
        expr: manyleaf_disk_free_bytes / manyleaf_disk_bytes < 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The disk of the models folder has {{ $value | humanizePercentage }} free.

      - alert: ManyleafDrift
        expr: manyleaf_drift_alarms > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The inputs of {{ $labels.model }} differ from training's. Its drift page says how.
