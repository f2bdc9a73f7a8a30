"""What Snowflake and BigQuery share: rows are staged in tables, and one transaction commits them."""
