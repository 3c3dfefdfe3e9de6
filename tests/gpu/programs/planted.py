"""planted.py [profiler]: runs each planted fault and its cure, and prints their names in order.

Each is a capture window of twelve steps. With `profiler`, torch.profiler writes NAME.json.gz for each instead.
"""

import contextlib
import sys
import time

import torch
from torch.profiler import ProfilerActivity, profile, record_function

STEPS = 12
USES_PROFILER = "profiler" in sys.argv
annotate = record_function if USES_PROFILER else torch.cuda.nvtx.range
square, small = torch.randn(2048, 2048, device="cuda"), torch.zeros(16, device="cuda")


def multiply(count):
    for _ in range(count):
        torch.mm(square, square)


def stay_busy(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        sum(range(10_000))


def loader(is_cured):
    def step():
        if not is_cured:
            with annotate("load batch"):
                stay_busy(0.004)
        multiply(16)
        small.sum().item()

    return step


def sync(is_cured):
    def step():
        for _ in range(8):
            with annotate("layer"):
                if not is_cured:
                    small.sum().item()
                for _ in range(12):
                    small.add_(1)
                multiply(1)

    return step


def pageable(is_cured):
    batch = torch.ones(8 << 20)
    pinned, on_gpu, side = batch.pin_memory(), batch.cuda(), torch.cuda.Stream()

    def step():
        if is_cured:
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                on_gpu.copy_(pinned, non_blocking=True)
        else:
            on_gpu.copy_(batch, non_blocking=True)
        multiply(16)
        torch.cuda.current_stream().wait_stream(side)

    return step


def launches(is_cured):
    def work():
        for _ in range(100):
            small.add_(1)

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return graph.replay if is_cured else work


@contextlib.contextmanager
def captured(name):
    if USES_PROFILER:
        with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA], record_shapes=True) as profiler:
            yield
        profiler.export_chrome_trace(f"{name}.json.gz")
    else:
        with torch.cuda.profiler.profile():
            yield


for scene in (loader, sync, pageable, launches):
    for is_cured in (False, True):
        name, step = scene.__name__ + ("-cured" if is_cured else ""), scene(is_cured)
        for _ in range(STEPS):
            step()
        torch.cuda.synchronize()
        with captured(name):
            for _ in range(STEPS):
                with annotate("step"):
                    step()
            torch.cuda.synchronize()
        print(name)
