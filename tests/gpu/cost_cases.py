"""What tracing costs on a GPU. These print their figures, and fail only if a run does or its trace is not whole."""

import statistics

from harness import expect, needs_quiet_gpu

TIMINGS = {"hooks only": "none", "cupti": "cupti", "events": "events"}


def measure(bench, program, rounds, others=()):
    """Runs each way in turns, and gives the median of each."""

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
    runs = [{way: int(run().stdout) for way, run in ways.items()} for _ in range(rounds)]
    medians = {way: statistics.median(run[way] for run in runs) for way in ways}
    return ", ".join(f"{way} {nanos:.0f} ns ({nanos / medians['bare'] - 1:+.1%})" for way, nanos in medians.items())


def measure_torch(bench, scene):
    program = [*bench.python("torch_cost.py", "torch"), scene]
    return measure(bench, program, 3, [("torch.profiler", lambda: bench.run([*program, "profiler"]))])


@needs_quiet_gpu
def cost_of_a_launch_in_cuda_c(bench):
    return measure(bench, [*bench.compile("scenes.cu"), "cost"], 5)


@needs_quiet_gpu
def cost_of_a_launch_in_torch(bench):
    return measure_torch(bench, "launch")


@needs_quiet_gpu
def cost_of_a_graph_replay(bench):
    return measure_torch(bench, "graph")


@needs_quiet_gpu
def cost_of_a_training_step(bench):
    return measure_torch(bench, "training")


CASES = [cost_of_a_launch_in_cuda_c, cost_of_a_launch_in_torch, cost_of_a_graph_replay, cost_of_a_training_step]
