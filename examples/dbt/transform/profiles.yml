shops:
  target: local
  outputs:
    local:
      type: duckdb
      path: ../var/warehouse.duckdb # dbt runs in this folder.
