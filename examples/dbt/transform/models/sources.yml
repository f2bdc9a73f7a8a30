version: 2
sources:
- name: sales
  schema: main
  tables:
  - name: raw_sales
    description: One row for each sale, as the shops send them.
    config:
      loaded_at_field: _ingested_at
      meta:
        dagster:
          asset_key:
          - raw
          - sales
    columns:
    - name: shop
      description: The shop's short name.
    - name: amount
- name: payouts
  schema: main
  tables:
  - name: raw_payouts
    config:
      loaded_at_field: _ingested_at
      meta:
        dagster:
          asset_key:
          - raw
          - payouts
    columns:
    - name: day
    - name: amount
