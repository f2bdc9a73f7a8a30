"""Moves loaded files to the archive that `after_load` names, and finds them there again."""
