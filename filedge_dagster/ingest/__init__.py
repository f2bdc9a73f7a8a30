"""Register, load, recover: the one state machine, behind both the command line and Dagster."""
