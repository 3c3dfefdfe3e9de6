"""to_pandas.py package|sqlite FILE KERNELS: every kernel in a data frame, with its name, times, shape and place."""

import sqlite3
import sys

import pandas

way, file, count = sys.argv[1:]
if way == "package":
    import cutrace

    kernels = cutrace.open(file).kernels().to_pandas()
else:
    # This is spared the launches, the ranges and the sorting, and looks each name up only once.
    database = sqlite3.connect(file)
    columns = "demangledName, start, end, deviceId, streamId, correlationId, globalPid"
    columns += ", gridX, gridY, gridZ, blockX, blockY, blockZ"
    kernels = pandas.read_sql(f"SELECT {columns} FROM CUPTI_ACTIVITY_KIND_KERNEL", database)
    names = dict(database.execute("SELECT id, value FROM StringIds"))
    kernels["name"] = kernels["demangledName"].astype("category").map(names)
assert len(kernels) == int(count) and kernels["name"].nunique() == 20
