"""The audit database: what was seen, what was done with it, and who must be told."""
