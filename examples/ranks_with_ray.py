"""Prints each rank's time in kernels, from the Parquet exports of a job, with Ray Data.

python ranks_with_ray.py run_*.parquetdir
"""

import sys
from pathlib import Path

import ray
from ray.data.expressions import col


def main(exports: list[str]) -> None:
    files = [str(Path(export, "CUPTI_ACTIVITY_KIND_KERNEL.parquet").resolve()) for export in exports]
    kernels = ray.data.read_parquet(files).select_columns(["host", "rank", "start", "end"])
    totals = kernels.with_column("ns", col("end") - col("start")).groupby(["rank", "host"]).sum("ns")
    for row in totals.sort("rank").take_all():
        print(f"rank {row['rank']} on {row['host']}: {row['sum(ns)']} ns")


if __name__ == "__main__":
    main(sys.argv[1:])
