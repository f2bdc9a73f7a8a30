"""Measures filedge-dagster beside its peers. See docs/performance.md."""
