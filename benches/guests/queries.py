"""queries.py sqlite|duckdb EXPORT: the figures of nvtx_sum. SQLite has no median or deviation, and is spared them."""

import sqlite3
import sys

engine, export = sys.argv[1:]
figures = 'text, count(*), sum("end" - start), avg("end" - start), min("end" - start), max("end" - start)'
rest = "WHERE eventType = 59 GROUP BY text"
if engine == "sqlite":
    rows = sqlite3.connect(export).execute(f"SELECT {figures} FROM NVTX_EVENTS {rest}").fetchall()
else:
    import duckdb

    more = 'median("end" - start), stddev("end" - start)'
    rows = duckdb.execute(
        f"SELECT {figures}, {more} FROM read_parquet(?) {rest}", [f"{export}/NVTX_EVENTS.parquet"]
    ).fetchall()
assert len(rows) == 301
