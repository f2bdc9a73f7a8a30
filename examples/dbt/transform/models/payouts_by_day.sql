{# Builds only the days in the variable `days`. They are deleted first, since a retracted day has no new row. #}
{{ config(
    materialized="incremental",
    tags=["daily"],
    pre_hook="{% if is_incremental() %} delete from {{ this }} where {{ is_chosen_day() }} {% endif %}",
) }}

select day, sum(amount) as paid, now() as built_at
from {{ source("payouts", "raw_payouts") }}
where {{ is_chosen_day() }}
group by day
