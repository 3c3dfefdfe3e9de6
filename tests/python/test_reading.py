"""Each method gives what its command does."""

import inspect
import json
import os
import pickle
import shutil
import sys
from pathlib import Path

import cutrace
import pytest
from conftest import command, command_json, scene

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("view", ["kernels", "copies", "calls", "ranges", "steps", "idle"])
def test_a_view_has_the_rows_of_the_query_in_the_order_of_time(trace, view):
    table = getattr(trace, view)()
    wanted = command_json("query", trace.path, f"SELECT * FROM {view} ORDER BY start_ns")
    assert table.to_pylist() == wanted == trace.query(f"SELECT * FROM {view} ORDER BY start_ns").to_pylist()
    assert table.column_names[:4] == ["name", "start_ns", "end_ns", "duration_ns"]
    names = table["name"].combine_chunks().dictionary.to_pylist()
    assert names == sorted(names)
    assert bool(wanted) == (view != "copies")


def test_a_report_has_the_columns_and_figures_of_stats(trace):
    wanted = command_json("stats", "-q", "-r", "cuda_api_sum", trace.path)
    assert trace.stats("cuda_api_sum").to_pylist() == [pytest.approx(row, abs=0.051) for row in wanted]
    with pytest.warns(cutrace.TraceWarning, match="does not contain"):
        assert trace.stats("mpi_event_sum").num_rows == 0


def test_a_diagnosis_is_its_json_and_prints_as_its_text(trace):
    diagnosis = trace.analyze(what_if={"multiply": 0.5})
    assert diagnosis == command_json("analyze", "--what-if=multiply=0.5x", trace.path)
    assert str(diagnosis).split() == command("analyze", "--what-if=multiply=0.5x", trace.path).split()
    assert json.loads(json.dumps(diagnosis)) == diagnosis
    assert str(pickle.loads(pickle.dumps(diagnosis))) == str(diagnosis)
    assert trace.info() == command_json("info", trace.path)


def test_diff_takes_traces_or_paths_and_gates():
    before, after = scene("healthy"), scene("healthy-slower")
    changes = cutrace.diff(cutrace.open(before), after, fail_above=5)
    assert changes == command_json("diff", "--fail-above=5%", before, after)
    assert changes["failed"] and "multiply" in str(changes)
    assert not cutrace.diff(after, after, fail_above="5%")["failed"]


def test_a_filter_makes_a_trace_of_its_own(trace):
    third = trace.filter(nvtx="step/3")
    assert [third.kernels().num_rows, trace.kernels().num_rows] == [2, 48]
    assert third.query("SELECT count(*) n FROM kernels")["n"].to_pylist() == [2]
    assert third.stats("cuda_gpu_kern_sum")["Instances"].to_pylist() == [2]
    step = trace.steps().to_pylist()[3]
    during = trace.filter(time=(float(step["start_ns"]), step["end_ns"]), device=[0], process="faults")
    assert sum(during.idle()["duration_ns"].to_pylist()) == during.analyze()["gpus"][0]["idle_ns"] < step["duration_ns"]
    assert pickle.loads(pickle.dumps(third)).kernels() == third.kernels()


def test_a_directory_of_ranks_and_an_export_open(trace):
    os.mkdir("ranks")
    for rank in range(2):
        kernel = {"ph": "X", "cat": "kernel", "name": f"k{rank}", "pid": 0, "tid": 7, "ts": 5, "dur": 2}
        kernel["args"] = {"device": 0, "stream": 7}
        Path(f"ranks/{rank}.json").write_text(json.dumps({"distributedInfo": {"rank": rank}, "traceEvents": [kernel]}))
    rows = cutrace.open("ranks").kernels().select(["name", "rank", "duration_ns"]).to_pylist()
    assert rows == [{"name": f"k{rank}", "rank": rank, "duration_ns": 2000} for rank in range(2)]
    command("export", "-q", "-o", "run.sqlite", trace.path)
    assert cutrace.open("run.sqlite").kernels()["end_ns"] == trace.kernels()["end_ns"]


def test_any_name_of_a_file_works_from_any_directory_and_a_new_recording_is_seen():
    name = os.fsdecode(b"--r\xff\xc2\xb5n\n'.cutrace")
    shutil.copy(scene("sleeping"), name)
    trace = cutrace.open(name)
    os.chdir("/")
    assert trace.kernels().num_rows == trace.query("SELECT * FROM kernels").num_rows == 48
    shutil.copy(scene("slow_steps"), trace.path)
    assert trace.kernels().num_rows == trace.query("SELECT * FROM kernels").num_rows == 50


def test_parameters_stay_values_and_an_empty_answer_keeps_its_types(trace):
    sql = "SELECT name, duration_ns FROM kernels WHERE name = :name"
    assert trace.query(sql, {"name": "multiply"}).num_rows == 48
    none = trace.query(sql, {"name": "' OR ''='"})
    assert (none.num_rows, [str(field.type) for field in none.schema]) == (0, ["large_string", "int64"])
    assert trace.query("CREATE TEMP VIEW v AS SELECT 1; SELECT 2; SELECT ? a", [0.5]).to_pylist() == [{"a": 0.5}]


def test_what_a_trace_lacks_is_a_warning_at_the_callers_line():
    whole = scene("sleeping").read_bytes()
    Path("cut.cutrace").write_bytes(whole[: len(whole) // 2])
    with pytest.warns(cutrace.TraceWarning) as caught:
        cutrace.open("cut.cutrace").kernels()
    assert [(warning.filename, str(warning.message)) for warning in caught] == [
        (__file__, text) for text in command_json("info", "cut.cutrace")["warnings"]
    ]


@pytest.mark.parametrize(
    "mistake, error, message",
    [
        (lambda _: cutrace.open("missing"), cutrace.OpenError, "No such file.*check the path"),
        (lambda _: cutrace.open(__file__), cutrace.OpenError, "`cutrace profile PROGRAM` records one"),
        (lambda trace: cutrace.open(trace.path, step="stop"), cutrace.UsageError, "no NVTX range `stop`"),
        (lambda trace: cutrace.open(trace.path, peak_tflops={"bf17": 1}), cutrace.UsageError, "`bf17` is no type"),
        (lambda trace: trace.filter(time=(5, 1)), cutrace.UsageError, "put the earlier time first$"),
        (lambda trace: trace.filter(device=[]), cutrace.UsageError, "is empty"),
        (lambda trace: trace.filter(device=0).filter(device=0), cutrace.UsageError, "has a filter by device"),
        (lambda trace: trace.filter(time=5), cutrace.UsageError, "`time` must be a start and an end"),
        (lambda trace: trace.query("SELECT 1\0; SELECT 2"), cutrace.QueryError, "a NUL character"),
        (lambda trace: trace.stats("nvtx_summ"), cutrace.UsageError, "did you mean nvtx_sum"),
        (lambda trace: trace.analyze({"gemm": 0.5}), cutrace.UsageError, "no range or call is named `gemm`"),
        (lambda trace: trace.query("SELECT * FROM kernel"), cutrace.QueryError, "did you mean kernels"),
        (lambda trace: trace.query("DROP VIEW kernels"), cutrace.QueryError, "can only read"),
        (lambda trace: trace.query("SELECT ?", [b""]), cutrace.QueryError, "a parameter must be"),
    ],
)
def test_a_mistake_raises_our_own_error_and_the_next_call_works(trace, mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(trace)
    assert trace.steps().num_rows == 24


def test_without_pyarrow_only_tables_are_refused(trace, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(cutrace.Error, match="pip install pyarrow"):
        trace.kernels()
    assert trace.analyze()["steps"]["count"] == 24


def test_everything_public_is_documented_and_the_version_is_the_commands():
    methods = [member for name, member in vars(cutrace.Trace).items() if not name.startswith("_")]
    assert all(inspect.getdoc(item) for item in methods + [getattr(cutrace, name) for name in cutrace.__all__])
    assert command("--version").split() == ["cutrace", cutrace.__version__]
