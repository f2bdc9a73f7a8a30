pipelines:
  sales:
    dir: var/landing/sales
    format: csv
    dest_table: raw_sales
    asset_key: raw/sales
    description: One row for each sale, as the shops send them.
    columns:
      - {source: shop, type: string, description: The shop's short name.}
      - {source: amount, type: "decimal(10,2)"}
  payouts:
    dir: var/landing/payouts
    path_regex: 'payouts_(?P<day>\d{8})(_v(?P<version>\d+))?'
    format: csv
    dest_table: raw_payouts
    asset_key: raw/payouts
    columns:
      - {source: day, from: path, type: date}
      - {source: amount, type: "decimal(10,2)"}
    replace_by: [day]
    calendar: {column: day, start: 2025-12-01, end: 2025-12-05, every: weekday}
