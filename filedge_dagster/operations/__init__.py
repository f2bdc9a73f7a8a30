"""What people do beside a run: repair, verify, start a project, and send alerts."""
