"""Tests cutrace on a real GPU. Needs a built cutrace, and neither cargo nor a network.

It goes on past a failure, and leaves results.md and traces.tar.gz in the output directory.
"""

import argparse
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cost_cases
import device_cases
import host_cases
import library_cases
from harness import Bench, Failed, Skipped

CASES = [*host_cases.CASES, *device_cases.CASES, *library_cases.CASES, *cost_cases.CASES]
AT_ONCE = 6
SMALL_TRACE_BYTES = 400_000


def run_case(case, cutrace, scratch):
    directory = scratch / case.__name__
    directory.mkdir()
    start = time.monotonic()
    try:
        result, detail = "passed", case(Bench(cutrace, directory)) or ""
    except Skipped as reason:
        result, detail = "skipped", str(reason)
    except Failed as failure:
        result, detail = "failed", str(failure)
    except Exception:
        result, detail = "failed", traceback.format_exc(limit=-2)
    detail = " ".join(detail.replace("|", "/").split())
    line = f"| {case.__name__} | {result} | {time.monotonic() - start:.0f} | {detail} |"
    print(line, flush=True)
    return result, line


def describe_gpu():
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True, check=False)
    return answer.stdout.strip() if answer.returncode == 0 else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cutrace", type=Path, default=Path("target/release/cutrace"))
    parser.add_argument("--out", type=Path, default=Path("target/gpu-results"))
    parser.add_argument("only", nargs="*", help="run only the cases whose names contain one of these")
    arguments = parser.parse_args()
    cases = [case for case in CASES if not arguments.only or any(part in case.__name__ for part in arguments.only)]

    # A Jetson has a GPU and may have no nvidia-smi.
    gpu = describe_gpu() or ("Jetson" if Path("/etc/nv_tegra_release").exists() else None)
    if gpu is None:
        print(f"SKIPPED: the {len(cases)} hardware tests, because this machine has no NVIDIA GPU")
        return 0

    arguments.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as temporary:
        scratch, cutrace = Path(temporary), arguments.cutrace.resolve()
        together = [case for case in cases if not getattr(case, "needs_quiet_gpu", False)]
        with ThreadPoolExecutor(AT_ONCE) as pool:
            outcomes = list(pool.map(lambda case: run_case(case, cutrace, scratch), together))
        outcomes += [run_case(case, cutrace, scratch) for case in cases if case not in together]
        with tarfile.open(arguments.out / "traces.tar.gz", "w:gz") as archive:
            for trace in sorted(scratch.glob("*/*.cutrace")):
                if trace.stat().st_size <= SMALL_TRACE_BYTES:
                    archive.add(trace, trace.relative_to(scratch))

    results = [result for result, _ in outcomes]
    total = ", ".join(f"{results.count(result)} {result}" for result in ("passed", "failed", "skipped"))
    table = ["| Case | Result | Seconds | Detail |", "|---|---|---|---|", *(line for _, line in outcomes)]
    (arguments.out / "results.md").write_text("\n".join([gpu, "", *table, "", total, ""]))
    print(f"{gpu}\n{total}")
    return 1 if "failed" in results else 0


if __name__ == "__main__":
    sys.exit(main())
