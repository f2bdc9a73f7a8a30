"""Rivet exports: each successful run is one delivery."""
