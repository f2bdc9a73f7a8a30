"""Infers settings from files that no config describes, for `init`, `inspect` and `verify`."""
