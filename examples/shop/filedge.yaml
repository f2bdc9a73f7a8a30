# yaml-language-server: $schema=../../docs/filedge.schema.json
# An invented bookshop, with all five manifest formats. `make demo` lands its files and loads them.

pipelines:
  payments:
    dir: var/landing/charges
    format: ndjson
    source_manifest: required
    dest_table: charges
    columns:
      - {source: id, type: string}
      - {source: order_id, type: integer}
      - {source: amount, type: "decimal(10,2)"}
      - {source: created, dest: charged_at, type: timestamp}
  catalog:
    dir: var/landing/prices # Precept writes here, so the two are linked without being told.
    format: csv
    encoding: cp1252
    dest_table: prices
    write_mode: truncate
    columns:
      - {source: isbn, type: string}
      - {source: title, type: string}
      - {source: price, type: "decimal(10,2)"}
      - {source: valid from, dest: valid_from, type: date}

rivet:
  shop: {dir: rivet/orders, dest_table: orders}
precept:
  vendor: {dir: precept}
moose:
  analytics: {dir: analytics}
corpora:
  help: {dir: corpus}

links:
  - {from: payments/charges, to: analytics/ingest.sales}
  - {from: catalog/prices, to: analytics/api.revenue}
  - {from: shop/orders, to: analytics/ingest.sales}
  - {from: help/handbook, to: analytics/dashboard}
