# For `promtool test rules`. Each case names an instance after its state, and lists the alerts of
# all of them, so an instance that is not listed is shown to stay quiet. Samples are a minute apart.
rule_files: [alerts.yml]

tests:
  - name: a server that stays down fires, and a restart or another job does not
    interval: 1m
    input_series:
      - {series: 'up{job="manyleaf", instance="down"}', values: 1 1 0 0 0}
      - {series: 'up{job="manyleaf", instance="restarting"}', values: 1 1 1 1 0}
      - {series: 'up{job="other", instance="down"}', values: 0x4}
    alert_rule_test:
      - alertname: ManyleafDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: manyleaf, instance: down}
            exp_annotations:
              summary: The server does not answer, or it refuses the key that Prometheus has.

  - name: a database that stays down fires, and a failover does not
    interval: 1m
    input_series:
      - {series: 'manyleaf_database_up{instance="down"}', values: 1 0 0}
      - {series: 'manyleaf_database_up{instance="failover"}', values: 1 1 0}
    alert_rule_test:
      - alertname: ManyleafDatabaseDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: down}
            exp_annotations:
              summary: The database cannot be used. Models in memory answer, but nothing else does.

  - name: lasting 5xx fire however many probes pass, and a burst or 4xx do not
    interval: 1m
    input_series:
      - {series: 'manyleaf_errors_total{instance="failing", status="500"}', values: 0+1x10}
      - {series: 'manyleaf_errors_total{instance="failing", status="503"}', values: 0+1x10}
      - {series: 'manyleaf_request_seconds_count{instance="failing", route="/predict"}', values: 0+150x10}
      - {series: 'manyleaf_request_seconds_count{instance="failing", route="/readyz"}', values: 0+900x10}
      - {series: 'manyleaf_request_seconds_count{instance="failing", route="/v2/health/live"}', values: 0+900x10}
      - {series: 'manyleaf_request_seconds_count{instance="failing", route="/v2/health/ready"}', values: 0+900x10}
      - {series: 'manyleaf_request_seconds_count{instance="failing", route="/v2/models/{name}/ready"}', values: 0+900x10}
      - {series: 'manyleaf_errors_total{instance="misused", status="422"}', values: 0+90x10}
      - {series: 'manyleaf_errors_total{instance="misused", status="503"}', values: 0+1x10}
      - {series: 'manyleaf_request_seconds_count{instance="misused", route="/v2/models/{name}/infer"}', values: 0+150x10}
      - {series: 'manyleaf_errors_total{instance="burst", status="503"}', values: 0x8 100 100}
      - {series: 'manyleaf_request_seconds_count{instance="burst", route="/predict"}', values: 0+150x10}
      - {series: 'manyleaf_errors_total{instance="idle", status="503"}', values: 0x10}
      - {series: 'manyleaf_request_seconds_count{instance="idle", route="/predict"}', values: 0x10}
    alert_rule_test:
      - alertname: ManyleafServerErrors
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, instance: failing}
            exp_annotations:
              summary: Over 1% of requests get a 5xx. Look for overload or a damaged model.

  - name: slow predictions fire, and rare ones or slow uploads do not
    interval: 1m
    input_series:
      - {series: 'manyleaf_request_seconds_bucket{instance="slow", route="/predict", le="1.0"}', values: 0+980x15}
      - {series: 'manyleaf_request_seconds_bucket{instance="slow", route="/predict", le="2.5"}', values: 0+1000x15}
      - {series: 'manyleaf_request_seconds_bucket{instance="slow", route="/predict", le="+Inf"}', values: 0+1000x15}
      - {series: 'manyleaf_request_seconds_bucket{instance="v2", route="/v2/models/{name}/infer", le="1.0"}', values: 0+980x15}
      - {series: 'manyleaf_request_seconds_bucket{instance="v2", route="/v2/models/{name}/infer", le="2.5"}', values: 0+1000x15}
      - {series: 'manyleaf_request_seconds_bucket{instance="v2", route="/v2/models/{name}/infer", le="+Inf"}', values: 0+1000x15}
      - {series: 'manyleaf_request_seconds_bucket{instance="quick", route="/predict", le="1.0"}', values: 0+995x15}
      - {series: 'manyleaf_request_seconds_bucket{instance="quick", route="/predict", le="2.5"}', values: 0+1000x15}
      - {series: 'manyleaf_request_seconds_bucket{instance="quick", route="/predict", le="+Inf"}', values: 0+1000x15}
      - {series: 'manyleaf_request_seconds_bucket{instance="quick", route="/datasets", le="2.5"}', values: 0x15}
      - {series: 'manyleaf_request_seconds_bucket{instance="quick", route="/datasets", le="+Inf"}', values: 0+100x15}
    alert_rule_test:
      - {alertname: ManyleafSlowPredictions, eval_time: 9m, exp_alerts: []}
      - alertname: ManyleafSlowPredictions
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: slow, route: /predict}
            exp_annotations: {summary: Over 1% of predictions take more than a second.}
          - exp_labels: {severity: warning, instance: v2, route: "/v2/models/{name}/infer"}
            exp_annotations: {summary: Over 1% of predictions take more than a second.}

  - name: a damaged model fires at once, until it is restored
    interval: 1m
    input_series:
      - {series: 'manyleaf_damaged_models{instance="damaged"}', values: 0 0 1}
      - {series: 'manyleaf_damaged_models{instance="restored"}', values: 1 1 0}
    alert_rule_test:
      - alertname: ManyleafDamagedModel
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: damaged}
            exp_annotations:
              summary: A model file does not load. The log names it; restore it from a backup.

  - name: unseen categories are judged by feature, against their own model's rows
    interval: 1m
    input_series:
      - {series: 'manyleaf_predicted_rows_total{model="sales"}', values: 0+100x40}
      - {series: 'manyleaf_unseen_categories_total{model="sales", feature="shop"}', values: 0+10x40}
      - {series: 'manyleaf_unseen_categories_total{model="sales", feature="town"}', values: 0+4x40}
      - {series: 'manyleaf_predicted_rows_total{model="busy"}', values: 0+9000x40}
      - {series: 'manyleaf_unseen_categories_total{model="busy", feature="shop"}', values: 0+10x40}
      - {series: 'manyleaf_predicted_rows_total{model="wide"}', values: 0+100x40}
      - {series: 'manyleaf_unseen_categories_total{model="wide"}', values: 0+20x40}
    alert_rule_test:
      - {alertname: ManyleafUnseenCategories, eval_time: 29m, exp_alerts: []}
      - alertname: ManyleafUnseenCategories
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, model: sales, feature: shop}
            exp_annotations:
              summary: 10% of the rows sent to sales hold a value of shop that training never saw.
          - exp_labels: {severity: warning, model: wide}
            exp_annotations:
              summary: 20% of the rows sent to wide hold a value of some feature that training never saw.

  - name: a job worker that stays down fires, and one that is being replaced does not
    interval: 1m
    input_series:
      - {series: 'manyleaf_job_worker_up{instance="down"}', values: 1 0 0 0}
      - {series: 'manyleaf_job_worker_up{instance="restarting"}', values: 1 1 1 0}
    alert_rule_test:
      - alertname: ManyleafJobWorkerDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: down}
            exp_annotations:
              summary: The job worker is down, so no job runs. The log has the cause.

  - name: a lone failed job fires for the rest of its hour, unless a success follows
    interval: 1m
    input_series:
      - {series: 'manyleaf_finished_jobs_total{instance="nightly", status="failed"}', values: 0x70 1x70}
      - {series: 'manyleaf_finished_jobs_total{instance="nightly", status="succeeded"}', values: 9x141}
      - {series: 'manyleaf_finished_jobs_total{instance="mended", status="failed"}', values: 0x70 1x70}
      - {series: 'manyleaf_finished_jobs_total{instance="mended", status="succeeded"}', values: 9x90 10x50}
    alert_rule_test:
      - alertname: ManyleafJobsFailing
        eval_time: 110m
        exp_alerts:
          - exp_labels: {severity: warning, instance: nightly}
            exp_annotations:
              summary: More jobs failed than succeeded in the last hour. GET /jobs gives the reasons.
      - {alertname: ManyleafJobsFailing, eval_time: 85m, exp_alerts: []}
      - {alertname: ManyleafJobsFailing, eval_time: 140m, exp_alerts: []}

  - name: a job that waits for over an hour fires, and an old one that resumes does not
    interval: 1m
    input_series:
      - {series: 'manyleaf_oldest_queued_job_seconds{instance="stuck"}', values: 0+60x66}
      - {series: 'manyleaf_oldest_queued_job_seconds{instance="resuming"}', values: 0x65 9000}
      - {series: 'manyleaf_oldest_queued_job_seconds{instance="moving"}', values: 0+60x50 0+60x15}
    alert_rule_test:
      - alertname: ManyleafQueueStuck
        eval_time: 66m
        exp_alerts:
          - exp_labels: {severity: warning, instance: stuck}
            exp_annotations: {summary: A job has waited for over an hour.}

  - name: a nearly full queue fires, and finished jobs do not count
    interval: 1m
    input_series:
      - {series: 'manyleaf_jobs{instance="full", status="queued"}', values: 80x5}
      - {series: 'manyleaf_job_queue_limit{instance="full"}', values: 100x5}
      - {series: 'manyleaf_jobs{instance="roomy", status="queued"}', values: 79x5}
      - {series: 'manyleaf_jobs{instance="roomy", status="succeeded"}', values: 500x5}
      - {series: 'manyleaf_job_queue_limit{instance="roomy"}', values: 100x5}
    alert_rule_test:
      - {alertname: ManyleafQueueNearlyFull, eval_time: 4m, exp_alerts: []}
      - alertname: ManyleafQueueNearlyFull
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: full}
            exp_annotations: {summary: "The queue is 80% full. At 100%, new jobs get 429."}

  - name: a disk with under a tenth free fires
    interval: 1m
    input_series:
      - {series: 'manyleaf_disk_free_bytes{instance="full"}', values: 90x5}
      - {series: 'manyleaf_disk_bytes{instance="full"}', values: 1000x5}
      - {series: 'manyleaf_disk_free_bytes{instance="roomy"}', values: 110x5}
      - {series: 'manyleaf_disk_bytes{instance="roomy"}', values: 1000x5}
    alert_rule_test:
      - {alertname: ManyleafDiskNearlyFull, eval_time: 4m, exp_alerts: []}
      - alertname: ManyleafDiskNearlyFull
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: full}
            exp_annotations: {summary: The disk of the models folder has 9% free.}

  - name: drift fires once it has lasted
    interval: 1m
    input_series:
      - {series: 'manyleaf_drift_alarms{model="shifted"}', values: 2x61}
      - {series: 'manyleaf_drift_alarms{model="passing"}', values: 0x30 1x20 0x10}
    alert_rule_test:
      - alertname: ManyleafDrift
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, model: shifted}
            exp_annotations:
              summary: The inputs of shifted differ from training's. Its drift page says how.
