"""The assets, checks, sensors and hooks. This is the only package that imports Dagster."""
