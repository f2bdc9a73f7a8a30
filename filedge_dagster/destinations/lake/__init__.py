"""What Delta Lake and Iceberg share: a table as a set of Parquet files, with our own files beside it."""
