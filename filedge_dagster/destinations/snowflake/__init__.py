"""The Snowflake destination."""
