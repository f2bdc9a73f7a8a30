connector: {type: sqlite, path: var/warehouse.db}
pipelines:
  charges:
    dir: var/landing
    format: ndjson
    dest_table: charges
    source_manifest: required
    on_overlap: hold
    settle_seconds: 0 # Each file is moved in whole.
    columns:
      - {source: id, type: integer}
      - {source: amount, type: integer}
