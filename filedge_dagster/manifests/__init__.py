"""Parsers and verifiers, one package for each format. None needs Dagster or an audit database."""
