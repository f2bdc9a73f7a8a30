"""Takes files from a landing folder to a table: discover, register, recover, plan, load, finalize.

`runner.py` calls those stages in order. `formats/` has what differs between the kinds of entry.
"""
