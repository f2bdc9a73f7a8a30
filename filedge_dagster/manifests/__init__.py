"""Parses and verifies manifests, with no need for Dagster or an audit database.

Each format is a package with the modules `detect`, `model`, `reading` and `verification`, and `registry`
lists them. The sidecar format's verification reads data files, so it is in `operations`.
"""
