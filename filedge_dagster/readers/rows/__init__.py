"""The rules on rows: required values, change codes, totals, protected columns and quarantine."""
