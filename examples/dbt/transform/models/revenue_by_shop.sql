{{ config(materialized="table") }}

select shop, sum(amount) as revenue
from {{ source("sales", "raw_sales") }}
group by shop
