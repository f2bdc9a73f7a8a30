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
