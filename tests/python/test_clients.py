"""pandas, Polars, DuckDB and Jupyter take what the package gives."""

import html
import re
import shutil

import cutrace
import duckdb
import nbclient
import nbformat
import polars
from conftest import REPOSITORY, command, scene


def test_each_library_takes_a_view_as_it_is():
    trace = cutrace.open(scene("slow_steps"))
    kernels = trace.kernels()
    wanted = {row["Name"]: row["Total Time (ns)"] for row in trace.stats("cuda_gpu_kern_sum").to_pylist()}
    assert len(wanted) == 3
    assert kernels.to_pandas().groupby("name")["duration_ns"].sum().to_dict() == wanted
    assert dict(polars.from_arrow(kernels).group_by("name").agg(polars.sum("duration_ns")).rows()) == wanted
    assert dict(duckdb.sql("SELECT name, sum(duration_ns) FROM kernels GROUP BY name").fetchall()) == wanted
    assert trace.copies().to_pandas().empty and polars.from_arrow(trace.copies()).is_empty()


def test_numbers_from_a_data_frame_serve_as_arguments(trace):
    step = trace.steps().to_pandas().iloc[3]
    sql = "SELECT name FROM kernels WHERE start_ns BETWEEN ? AND ?"
    assert trace.query(sql, [step.start_ns, step.end_ns]).num_rows == 2
    assert trace.filter(time=(step.start_ns + 1, step.end_ns)).kernels().num_rows == 2


def test_a_trace_shows_as_its_report_in_a_frame(trace):
    command("report", "-o", "run.html", trace.path)
    frame = re.fullmatch(r'<iframe [^>]*sandbox="allow-scripts"[^>]* srcdoc="([^"]*)"></iframe>', trace._repr_html_())
    assert html.unescape(frame[1]) == trace.report() == open("run.html").read()


def test_the_example_notebook_runs():
    notebook = nbformat.read(REPOSITORY / "examples/explore.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": REPOSITORY / "examples"}}).execute()
    shown = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])]
    assert shown[0]["text/html"].startswith("<iframe")
    text = "\n".join(each.get("text/plain", "") for each in shown)
    assert all(word in text for word in ["Remedy:", "usleep", "validate", "slower"])


def test_the_python_of_the_manual_runs():
    for name in ["run", "before", "after"]:
        shutil.copy(scene("sleeping"), f"{name}.cutrace")
    blocks = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/scripting.md").read_text(), re.DOTALL)
    steps = []
    exec("\n".join(blocks), {"cutrace": cutrace, "loader": range(12), "train_step": steps.append, "torch": Torch})
    assert steps == list(range(12))


class Torch:
    class cuda:
        synchronize = staticmethod(lambda: None)
