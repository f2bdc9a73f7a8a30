"""Errors, findings, and the records and helpers that every layer shares."""
