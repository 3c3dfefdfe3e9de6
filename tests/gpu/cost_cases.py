"""What tracing costs on a GPU. The first two cases only print their figures, and the others hold them to targets."""

import json
import statistics

from harness import expect, needs_quiet_gpu, time_limit

MOST_FOR_A_STEP = 0.02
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


def expect_cheapest(bench, scene, most=None):
    """With its defaults, cutrace must slow the scene less than the other profilers do, and by no more than `most`."""
    bench.python("torch_scenes.py", "triton")
    program = [*bench.python("torch_scenes.py", "torch"), "cost", scene]

    def traced():
        trace = bench.trace(program)
        trace.expect_no_warnings()
        expect(trace.kernels(), "no kernel was timed")
        return trace.process

    ways = {
        "bare": lambda: bench.run(program),
        "cutrace": traced,
        "torch.profiler": lambda: bench.run([*program, "profiler"]),
        "Proton": lambda: bench.run([*program, "proton"]),
    }
    runs = [{way: json.loads(run().stdout)[scene] for way, run in ways.items()} for _ in range(5)]
    slowdowns = {way: statistics.median(run[way] / run["bare"] - 1 for run in runs) for way in list(ways)[1:]}
    figures = ", ".join(f"{way} {slowdown:+.1%}" for way, slowdown in slowdowns.items())
    ours = slowdowns.pop("cutrace")
    expect(ours < min(slowdowns.values()), f"cutrace is not the cheapest: {figures}")
    if most is not None:
        expect(ours <= most, f"cutrace costs more than {most:.0%}: {figures}")
    return figures


@needs_quiet_gpu
@time_limit(240)
def cheapest_in_a_launch_bound_loop(bench):
    return expect_cheapest(bench, "launch")


@needs_quiet_gpu
@time_limit(240)
def cheapest_in_a_graph_replay(bench):
    return expect_cheapest(bench, "graph")


@needs_quiet_gpu
@time_limit(300)
def cheapest_in_a_training_step(bench):
    return expect_cheapest(bench, "training", MOST_FOR_A_STEP)


CASES = [
    cost_in_torch,
    cost_in_cuda_c,
    cheapest_in_a_launch_bound_loop,
    cheapest_in_a_graph_replay,
    cheapest_in_a_training_step,
]
