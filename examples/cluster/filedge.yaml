audit_db_url: ${AUDIT_DB_URL}
connector:
  type: postgres
  url: ${WAREHOUSE_URL}

pipelines:
  shop:
    dir: ${LANDING_URL}  # Credentials and endpoint come from the usual AWS_* variables.
    format: csv
    source_manifest: required
    dest_table: orders
    columns:
      - {source: id, type: integer}
      - {source: name, type: string}
    max_parallel_runs: ${MAX_PARALLEL_RUNS:-4}
    sensor_interval_seconds: ${SENSOR_INTERVAL_SECONDS:-30}
    reconcile_schedule: ${RECONCILE_SCHEDULE:-0 3 * * *}
