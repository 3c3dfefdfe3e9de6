"""NVIDIA's own libraries, NVML, and the annotation of PyTorch."""

from harness import EXAMPLES, expect, expect_equal, needs_quiet_gpu


def cublas_cudnn_and_nccl_are_recorded_under_torch(bench):
    program = bench.python("torch_libraries.py", "torch")
    traced = bench.trace(program, ["-t", "cuda,cublas,cudnn,nccl"])
    expect_equal(traced.process.stdout, bench.run(program).stdout, "output")
    traced.expect_no_warnings()
    calls = dict(traced.rows("SELECT library, count(*) FROM CUTRACE_LIBRARY_CALLS GROUP BY 1"))
    expect_equal(sorted(calls), ["cublas", "cudnn", "nccl"], "libraries")
    sizes = "SELECT bytes FROM CUTRACE_LIBRARY_CALLS JOIN StringIds ON id = nameId WHERE value = 'ncclAllReduce'"
    expect_equal(traced.rows(sizes), [(4 << 20,)], "the all-reduce")
    return str(calls)


@needs_quiet_gpu
def nvml_sees_the_gpu_that_works(bench):
    traced = bench.trace(bench.python("torch_libraries.py", "torch"), ["--gpu-metrics-devices=all"])
    traced.expect_no_warnings()
    query = """
        SELECT quantity, max(gauge.value) FROM CUTRACE_GPU_METRICS gauge JOIN StringIds name ON name.id = uuidId
        WHERE name.value = (SELECT uuid FROM TARGET_INFO_GPU WHERE id = 0) OR name.value = '' GROUP BY 1"""
    peaks = dict(traced.rows(query))
    expect(peaks.get("utilisation (%)", 0) > 50 and 10 < peaks.get("temperature (C)", 0) < 110, f"gauges: {peaks}")
    return str(peaks)


def an_unannotated_step_gets_its_phases(bench):
    traced = bench.trace(bench.python(EXAMPLES / "train.py", "torch"), ["--python-annotate"])
    counts = dict(traced.rows("SELECT text, count(*) FROM NVTX_EVENTS GROUP BY 1"))
    expect_equal([counts.get(name) for name in ("optimizer", "DataLoader fetch")], [8, 8], "ranges")


CASES = [
    cublas_cudnn_and_nccl_are_recorded_under_torch,
    nvml_sees_the_gpu_that_works,
    an_unannotated_step_gets_its_phases,
]
