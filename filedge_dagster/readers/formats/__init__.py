"""Splits the bytes of each file format into cells. `registry` lists the formats."""
