"""The floor: one statement, with no hashing, checking or audit."""

import sys

import duckdb

with duckdb.connect(sys.argv[1]) as connection:
    connection.execute(sys.argv[2])
