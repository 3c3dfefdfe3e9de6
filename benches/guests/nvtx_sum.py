"""nvtx_sum.py PARQUET_DIRECTORY: the figures of `stats -r nvtx_sum`, in DuckDB."""

import sys

import duckdb

QUERY = """
    SELECT text, count(*), sum(nanos), avg(nanos), min(nanos), max(nanos), median(nanos), stddev(nanos)
    FROM (SELECT text, "end" - start AS nanos FROM read_parquet(?) WHERE eventType = 59) GROUP BY text
"""
assert len(duckdb.execute(QUERY, [f"{sys.argv[1]}/NVTX_EVENTS.parquet"]).fetchall()) == 301
