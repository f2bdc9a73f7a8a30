"""Decides what a table holds. Each planner is a pure function from facts to actions, and does no I/O."""
