"""Filedge sidecars: an OpenLineage run event beside each data file."""
