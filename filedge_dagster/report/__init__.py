"""Exports the audit as one HTML file."""
