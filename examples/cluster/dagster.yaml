storage:
  postgres:
    # Must start with postgresql+psycopg2://. Plain postgresql:// selects a driver that Dagster cannot log with.
    postgres_url: {env: DAGSTER_POSTGRES_URL}

run_launcher:
  module: dagster_celery.launcher
  class: CeleryRunLauncher
  config:
    # Workers do not read this section. Celery itself reads these two variables, so keep their names.
    broker: {env: CELERY_BROKER_URL}
    backend: {env: CELERY_RESULT_BACKEND}

concurrency:
  runs:
    # The workers are the limit. A killed worker's run stays STARTED, and would use up a place here.
    max_concurrent_runs: -1

run_monitoring:
  enabled: true
  # Fails a run that no worker has started. The sensor waits for such a run, and then asks again.
  start_timeout_seconds: 600
  # Fails the run of a killed worker, and any other that takes this long. Keep it above your longest load.
  max_runtime_seconds: 21600
  # The sensor's next run does the rest of the work.
  max_resume_run_attempts: 0

# Output stays in each worker's own log. The webserver could not read a file on a worker's disk.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager

telemetry:
  enabled: false
