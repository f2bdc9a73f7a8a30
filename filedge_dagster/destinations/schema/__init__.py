"""Maps Arrow fields to columns, and compares a schema with a table, for every destination."""
