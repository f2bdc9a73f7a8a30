"""Assets, checks, sensors and hooks. The only code that imports Dagster."""
