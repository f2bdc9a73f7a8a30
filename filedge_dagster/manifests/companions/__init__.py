"""Parses the checksum and control files that senders put beside their data files."""
