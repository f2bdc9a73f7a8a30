"""Pipelines: data files, each with its sidecar."""
