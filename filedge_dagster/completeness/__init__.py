"""Checks that everything arrived: source ranges and silence."""
