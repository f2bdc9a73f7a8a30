"""Repairs what a crash, a lost audit, a lost table or a restored backup left behind."""
