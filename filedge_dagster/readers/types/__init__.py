"""Converts cells to their declared types, without changing a value."""
