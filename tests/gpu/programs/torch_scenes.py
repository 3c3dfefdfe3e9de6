"""torch_scenes.py cost|kernels [profiler|proton] [SCENE]: runs a launch-bound loop, a graph replay and a training step.

`cost` prints the nanoseconds of one round of each, or of that scene alone, in the median batch. `kernels` runs the last
two inside NVTX ranges of their names, and prints the count and the total nanoseconds of the kernels that torch.profiler
saw, if it is on.
"""

import contextlib
import json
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


def profiler():
    return profile(activities=[ProfilerActivity.CUDA]) if "profiler" in sys.argv else contextlib.nullcontext()


@contextlib.contextmanager
def proton():
    """Proton must see a graph being captured, so it is on from before a scene is set up."""
    import triton.profiler

    triton.profiler.start("scenes")
    yield
    triton.profiler.finalize()


def cost(scene):
    (work, rounds), batches = scene(), []
    with profiler():
        for _ in range(61):
            start = time.perf_counter_ns()
            for _ in range(rounds):
                work()
            torch.cuda.synchronize()
            batches.append((time.perf_counter_ns() - start) / rounds)
    return round(statistics.median(batches))


def kernels(name, work):
    with profiler() as profiled, torch.cuda.nvtx.range(name):
        for _ in range(20):
            work()
        torch.cuda.synchronize()
    on_gpu = [event for event in profiled.events() if event.device_type.name == "CUDA"] if profiled else []
    lengths = [event.device_time for event in on_gpu if not event.name.startswith(("Memcpy", "Memset", "Optimizer"))]
    return len(lengths), 1000 * sum(lengths)


if sys.argv[1] == "cost":
    scenes = [launch, graph, training]
    chosen = [scene for scene in scenes if scene.__name__ in sys.argv] or scenes
    with proton() if "proton" in sys.argv else contextlib.nullcontext():
        print(json.dumps({scene.__name__: cost(scene) for scene in chosen}))
else:
    # Both are warm, and a tracer has timed them, before any profiler starts.
    works = {scene.__name__: scene()[0] for scene in (graph, training)}
    for warm_up in [*works.values()] * 20:
        warm_up()
    torch.cuda.synchronize()
    print(json.dumps({name: kernels(name, work) for name, work in works.items()}))
