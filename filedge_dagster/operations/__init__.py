"""The operations besides a run: repairing, verifying, starting a project, and sending alerts."""
