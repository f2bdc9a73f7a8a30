"""Compares a table's rows with the files that they came from: for `reconcile --deep` and `trace`."""
