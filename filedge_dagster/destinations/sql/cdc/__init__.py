"""Applies changes by key."""
