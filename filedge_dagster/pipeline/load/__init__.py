"""Gathers the facts for a plan, and applies the plan. Rows and markers commit together; the audit follows."""
