"""torch_cost.py launch|graph|training [profiler]: prints the nanoseconds of one round in the median batch."""

import contextlib
import statistics
import sys
import time

import torch
from torch.profiler import ProfilerActivity, profile


def launch():
    values = torch.zeros(16, device="cuda")
    return lambda: values.add_(1), 200


def graph():
    values, captured = torch.zeros(16, device="cuda"), torch.cuda.CUDAGraph()
    values.add_(1)
    with torch.cuda.graph(captured):
        for _ in range(100):
            values.add_(1)
    # The graph does not keep its tensor alive.
    return lambda: (captured.replay(), values), 10


def training():
    layer = torch.nn.TransformerEncoderLayer(512, 8, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 4).cuda()
    optimizer, batch = torch.optim.AdamW(model.parameters()), torch.randn(32, 128, 512, device="cuda")

    def step():
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()

    return step, 1


work, rounds = {"launch": launch, "graph": graph, "training": training}[sys.argv[1]]()
batches = []
with profile(activities=[ProfilerActivity.CUDA]) if "profiler" in sys.argv else contextlib.nullcontext():
    for _ in range(101):
        start = time.perf_counter_ns()
        for _ in range(rounds):
            work()
        torch.cuda.synchronize()
        batches.append((time.perf_counter_ns() - start) / rounds)
print(round(statistics.median(batches)))
