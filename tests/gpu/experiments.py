"""What only hardware can settle: whether timing is right at all, and which of CUPTI's suspected faults are real."""

import json
import time

from device_cases import SPIN, TICK, WITH_LAUNCH, scene
from harness import expect, expect_equal, for_each_timing, needs_quiet_gpu, time_limit

WINDOWS = ["-c", "cudaProfilerApi", "--capture-range-end=repeat", "-o", "window"]
MEASURED_KERNELS = f"""
    SELECT count(*), sum(kernel.end - kernel.start), max(cutraceApproximate) {WITH_LAUNCH}
    JOIN NVTX_EVENTS range ON launch.start BETWEEN range.start AND range.end WHERE range.text = ?"""


@needs_quiet_gpu
def doctor_proves_both_sources(bench):
    start = time.monotonic()
    process = bench.run([bench.cutrace, "doctor", "--gpu", "--json"], status=None)
    seconds = time.monotonic() - start
    (bench.directory / "doctor.json").write_text(process.stdout)
    report = json.loads(process.stdout)
    said = " ".join(check["text"] for check in report["checks"] if check["topic"] in ("gpu", "cupti", "events"))
    verdicts = [source["verdict"] for source in (report["gpu"] or {}).get("sources", [])]
    expect(process.returncode == 0 and verdicts == ["right", "right"], said)
    expect(seconds < 15, f"it took {seconds:.1f} s: {said}")
    return said


@needs_quiet_gpu
@time_limit(90)
def a_training_step_and_a_graph_replay_agree_with_torch_profiler(bench):
    program = bench.python("torch_scenes.py", "torch")
    theirs = json.loads(bench.run([*program, "kernels", "profiler"]).stdout)
    traced = bench.trace([*program, "kernels"])
    traced.expect_no_warnings()
    figures, agree = [], True
    for name, (their_count, their_nanos) in theirs.items():
        [(count, nanos, is_approximate)] = traced.rows(MEASURED_KERNELS, name)
        ratio = (nanos or 0) / their_nanos
        figures.append(f"{name}: {count} kernels against {their_count}, and {ratio - 1:+.2%} in their total")
        agree &= count == their_count and abs(ratio - 1) <= 0.02 and not is_approximate
    expect(agree, "; ".join(figures))
    return "; ".join(figures)


@for_each_timing
@time_limit(90)
def kernels_after_0_5_and_30_s_of_idleness_have_their_times(bench, timing):
    traced = scene(bench, "after_idleness", timing)
    traced.expect_no_warnings()
    leads = traced.rows(f"SELECT kernel.start - launch.start + cutraceErrorNs {WITH_LAUNCH} ORDER BY launch.start")
    expect_equal(len(leads), 150, "kernels")
    least = [min(lead for (lead,) in leads[first : first + 50]) / 1000 for first in (0, 50, 100)]
    figures = f"the earliest starts are {least} µs after their launches, with their bounds"
    expect(min(least) > 0, figures)
    return figures


def hand_over_case(graphs):
    @time_limit(90)
    def case(bench):
        program = [*bench.python("torch_scenes.py", "torch"), "kernels", "profiler"]
        untraced = json.loads(bench.run(program).stdout)
        traced = bench.trace(program, [f"--cuda-graph-trace={graphs}"])
        beside_us = json.loads(traced.process.stdout)
        counts = [{name: count for name, (count, _) in seen.items()} for seen in (beside_us, untraced)]
        expect_equal(*counts, "the kernels that torch.profiler saw")
        return f"{counts[0]}; {' '.join(line for line in traced.log() if 'profiler' in line)}"

    case.__name__ = f"torch_profiler_keeps_its_kernels_after_we_have_timed_by_{graphs}"
    return case


def record_windows(bench, count, options, *scene_arguments):
    program = [*bench.compile("scenes.cu"), *scene_arguments]
    process = bench.run([bench.cutrace, "profile", *WINDOWS, *options, *program])
    return [bench.read(bench.directory / f"window.{number}.cutrace", process) for number in range(1, count + 1)]


@needs_quiet_gpu
def a_kernel_across_a_windows_end_has_its_length_and_graphs_their_launches(bench):
    lengths = """
        SELECT end - start FROM CUPTI_ACTIVITY_KIND_KERNEL JOIN StringIds ON id = demangledName WHERE value = ?"""
    by_launch = f"SELECT count(*) {WITH_LAUNCH} WHERE graphId GROUP BY launch.start"
    for window in record_windows(bench, 2, ["--gpu-timing=cupti"], "across_windows"):
        expect_equal(window.kernels(), {SPIN: 1, TICK: 12}, "kernels")
        length = window.value(lengths, SPIN)
        expect(abs(length - 300_000_000) < 1_000_000, f"a kernel of 300 ms reads {length / 1e6:.1f}")
        window.expect_no_warnings()
        expect_equal(window.rows(by_launch), [(4,)] * 3, "the nodes of each graph launch")


def window_during_capture_case(memory):
    @needs_quiet_gpu
    def case(bench):
        [window] = record_windows(bench, 1, [], f"window_during_capture_with_{memory}_memory")
        lost = window.lost_operations()
        expect_equal(sum(window.kernels().values()) + lost, 40, "kernels that are timed or counted")
        expect(memory == "full" or lost == 0, window.log(least_severity=2))
        return f"{lost} lost; {' '.join(window.log(least_severity=2))}"

    case.__name__ = f"a_window_opens_during_a_graph_capture_with_{memory}_memory"
    return case


@needs_quiet_gpu
@time_limit(400)
def thirty_million_graph_nodes_are_timed_in_bounded_memory(bench):
    process = bench.run([bench.cutrace, "profile", "-o", "long", *bench.compile("scenes.cu"), "long_run"])
    gpu_growth, host_growth, ended_at = map(float, process.stdout.split())
    delay = time.monotonic() - ended_at
    info = bench.run([bench.cutrace, "info", "long.cutrace"]).stdout
    facts = {line[:10].strip(): line[11:] for line in info.split("\n\n")[0].splitlines()}
    figures = (
        f"{facts['GPU work']}, launches {facts['Launches']}, lost {facts['Lost']}; the GPU's memory grew by "
        f"{gpu_growth:.0f} MiB and the host's by {host_growth:.0f}; the exit took {delay:.1f} s; {process.stderr}"
    )
    expect(facts["GPU work"] == "30,000,000 operations" and facts["Lost"] == "nothing", figures)
    expect(gpu_growth < 200 and host_growth < 1000 and delay < 5, figures)
    return figures


@needs_quiet_gpu
@time_limit(60)
def each_planted_faults_predicted_step_is_within_a_tenth_of_the_cured_one(bench):
    names = bench.run([bench.cutrace, "profile", *WINDOWS, *bench.python("planted.py", "torch")]).stdout.split()
    analyse = [bench.cutrace, "analyze", "-f", "json"]
    found = [json.loads(bench.run([*analyse, f"window.{number + 1}.cutrace"]).stdout) for number in range(len(names))]
    figures, agree = [], True
    for name, faulty, cured in zip(names[::2], found[::2], found[1::2], strict=True):
        expect(faulty["findings"], f"{name} has no finding")
        first, after = faulty["findings"][0], cured["steps"]["p50_ns"]
        figures.append(f"{name}: {first['kind']} predicts {first['step_p50_ns']} ns, and the cure takes {after}")
        agree &= abs((first["step_p50_ns"] or 0) - after) <= after / 10
    expect(agree, "; ".join(figures))
    return "; ".join(figures)


FIRST = [doctor_proves_both_sources, a_training_step_and_a_graph_replay_agree_with_torch_profiler]
SUSPICIONS = [
    *kernels_after_0_5_and_30_s_of_idleness_have_their_times,
    hand_over_case("node"),
    hand_over_case("graph"),
    a_kernel_across_a_windows_end_has_its_length_and_graphs_their_launches,
    window_during_capture_case("free"),
    window_during_capture_case("full"),
    each_planted_faults_predicted_step_is_within_a_tenth_of_the_cured_one,
]
LONG = [thirty_million_graph_nodes_are_timed_in_bounded_memory]
