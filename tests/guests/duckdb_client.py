"""Runs the SQL on stdin, and prints the rows as a JSON array of texts."""

import json
import sys

import duckdb

rows = duckdb.connect(config={"autoinstall_known_extensions": False}).execute(sys.stdin.read()).fetchall()
print(json.dumps(["|".join("" if value is None else str(value) for value in row) for row in rows]))
