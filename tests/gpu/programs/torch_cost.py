"""Prints the nanoseconds of one small operation in the median batch. With `profiler`, torch.profiler is on."""

import contextlib
import statistics
import sys
import time

import torch
from torch.profiler import ProfilerActivity, profile

values = torch.zeros(16, device="cuda")
batches = []
with profile(activities=[ProfilerActivity.CUDA]) if "profiler" in sys.argv else contextlib.nullcontext():
    for _ in range(101):
        torch.cuda.synchronize()
        start = time.perf_counter_ns()
        for _ in range(200):
            values.add_(1)
        batches.append((time.perf_counter_ns() - start) / 200)
print(round(statistics.median(batches)))
