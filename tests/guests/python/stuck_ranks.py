"""Starts four ranks, of which the third never reaches the others. They end when stdin does."""

import os
import subprocess
import sys


def all_reduce():
    sys.stdin.read()  # Waits for the others.


def load_shard():
    sys.stdin.read()  # Never gets its data.


if "RANK" in os.environ:
    (load_shard if os.environ["RANK"] == "2" else all_reduce)()
else:
    ranks = [subprocess.Popen([sys.executable, __file__], env={**os.environ, "RANK": str(n)}) for n in range(4)]
    print("ready", flush=True)
    sys.exit(sum(rank.wait() for rank in ranks))
