pipelines:
  settlements:
    dir: var/landing
    file_pattern: "SETTLE_*"
    path_regex: 'SETTLE_(?P<day>\d{8})(_v(?P<version>\d+))?'
    pgp: {key: "env:OUR_PGP_KEY", signer: "env:BANK_PGP_CERTIFICATE"}
    checksum_file: "{name}.sha256"
    format: csv
    trailer_record: 'TRL,(?P<record_count>\d+),(?P<sum_amount>[-\d.]+)'
    dest_table: settlements
    columns:
      - {source: day, from: path, type: date, date_format: "%Y%m%d"}
      - {source: reference, type: string}
      - {source: merchant, type: string}
      - {source: amount, type: "decimal(12,2)"}
    replace_by: [day]
    calendar:
      column: day
      start: 2025-11-24
      end: 2025-12-02 # A feed that goes on has no end.
      every: weekday
      holidays: NYSE
      due: 1d6h
      timezone: America/New_York
    after_load: {move_to: var/archive}
