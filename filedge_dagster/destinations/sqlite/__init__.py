"""The SQLite destination."""
