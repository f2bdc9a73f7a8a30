"""Implements the destination contract in the SQL that all three databases share."""
