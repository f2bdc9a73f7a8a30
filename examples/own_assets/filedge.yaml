pipelines:
  sales: # Loaded by us.
    dir: var/landing/sales
    format: csv
    dest_table: sales
    columns:
      - {source: shop, type: string}
      - {source: amount, type: integer}
  scans: # No dest_table: verified and deduplicated, then handed to your asset.
    dir: var/landing/scans
