"""The lineage graph of a project, as plain data."""
