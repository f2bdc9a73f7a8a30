"""NDJSON: one JSON object on each line."""
