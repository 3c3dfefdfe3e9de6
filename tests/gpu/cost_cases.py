"""What tracing costs on a GPU. These print their figures, and fail only if a run does or its trace is not whole."""

import json
import statistics

from harness import expect, needs_quiet_gpu, time_limit

TIMINGS = {"hooks only": "none", "cupti": "cupti", "events": "events"}


def measure(bench, program, rounds, others=()):
    """Runs each way in turns. The program prints the nanoseconds of each of its scenes, whose medians are given."""

    def traced(timing):
        trace = bench.trace(program, [f"--gpu-timing={timing}"])
        trace.expect_no_warnings()
        expect(trace.driver_calls(), f"no CUDA call with {timing}")
        return trace.process

    ways = {
        "bare": lambda: bench.run(program),
        **{way: lambda timing=timing: traced(timing) for way, timing in TIMINGS.items()},
        **dict(others),
    }
    runs = [{way: json.loads(run().stdout) for way, run in ways.items()} for _ in range(rounds)]

    def describe(scene):
        medians = {way: statistics.median(run[way][scene] for run in runs) for way in ways}
        costs = (f"{way} {nanos:.0f} ns ({nanos / medians['bare'] - 1:+.1%})" for way, nanos in medians.items())
        return f"{scene}: {', '.join(costs)}"

    return "; ".join(map(describe, runs[0]["bare"]))


@needs_quiet_gpu
@time_limit(240)
def cost_in_torch(bench):
    """A training step should cost 2% at most."""
    program = [*bench.python("torch_scenes.py", "torch"), "cost"]
    others = [
        ("--python", lambda: bench.trace(program, ["--python"]).process),
        ("torch.profiler", lambda: bench.run([*program, "profiler"])),
    ]
    return measure(bench, program, 2, others)


@needs_quiet_gpu
@time_limit(90)
def cost_in_cuda_c(bench):
    return measure(bench, [*bench.compile("scenes.cu"), "cost"], 3)


CASES = [cost_in_torch, cost_in_cuda_c]
