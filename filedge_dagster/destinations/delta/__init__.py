"""The Delta Lake destination."""
