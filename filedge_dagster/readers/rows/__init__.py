"""The rules on rows: required values, change codes, totals and quarantine."""
