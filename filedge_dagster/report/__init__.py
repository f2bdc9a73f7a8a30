"""The audit as one HTML file."""
