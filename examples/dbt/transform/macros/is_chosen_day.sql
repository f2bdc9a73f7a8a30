{% macro is_chosen_day() -%}
list_contains({{ var("days", []) }}::date[], day)
{%- endmacro %}
