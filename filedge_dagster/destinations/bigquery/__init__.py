"""The BigQuery destination."""
