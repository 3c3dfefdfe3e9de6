"""A trace, and all that can be asked of it."""

from __future__ import annotations

import math
import numbers
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Union

from ._errors import Error, QueryError, UsageError
from ._result import Result

if TYPE_CHECKING:
    import pyarrow

    from ._worker import Answer

SqlValue = Union[int, float, str, None]
Time = Union[int, float, str, None]


def _ask(action: str, misuse: type[UsageError] = UsageError, **arguments: Any) -> Answer:
    # A program that only captures should not pay for importing this.
    from ._worker import ask

    return ask(action, misuse, **arguments)


def _table(action: str, misuse: type[UsageError] = UsageError, **arguments: Any) -> pyarrow.Table:
    try:
        import pyarrow  # noqa: F401
    except ImportError as error:
        raise Error(f"tables need pyarrow, so run `pip install pyarrow`: {error}") from None
    table = _ask(action, misuse, **arguments).table
    assert table is not None
    return table


def _expect(argument: str, value: object, types: Any, wanted: str) -> None:
    if not isinstance(value, types):
        raise UsageError(f"`{argument}` must be {wanted}, not {value!r}")


def _joined(items: Any) -> str | None:
    if items is None or isinstance(items, str):
        return items
    if isinstance(items, Mapping):
        return ",".join(f"{key}={value}" for key, value in items.items())
    return ",".join(map(str, items)) if isinstance(items, Iterable) else str(items)


def _time(time: object) -> str:
    # A column of pandas that has a missing value holds floats.
    if isinstance(time, float) and math.isfinite(time):
        time = round(time)
    return "" if time is None else str(time)


def _sql_value(value: object) -> SqlValue:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real) and math.isfinite(value):
        return float(value)
    raise QueryError(f"a parameter must be a finite number, a string or None, not {value!r}")


class Trace:
    """A trace on disk. Make one with `cutrace.open`.

    It holds only the path and the options, so it needs no closing and can be pickled. Each method reads the file as it
    is at that time. Several threads may read at once, and none holds the GIL meanwhile.

    The six views are Arrow tables in the order of `start_ns`. Each has `name`, `start_ns`, `end_ns` and `duration_ns`,
    and `cutrace query --schema` describes the other columns. Whatever a result lacks comes as a `TraceWarning`.
    """

    __module__ = "cutrace"

    def __init__(self, path: str | os.PathLike[str], options: Mapping[str, str | None] | None = None) -> None:
        _expect("path", path, (str, bytes, os.PathLike), "one file or directory")
        self.path: str = os.path.abspath(os.path.expanduser(os.fsdecode(path)))
        """The trace's absolute path."""
        self._options = {name: value for name, value in (options or {}).items() if value is not None}
        _ask("open", trace=self._words())

    def _words(self) -> list[list[int]]:
        words = [self.path, *(f"--{name}={value}" for name, value in self._options.items())]
        return [list(os.fsencode(word)) for word in words]

    def filter(
        self,
        *,
        time: tuple[Time, Time] | str | None = None,
        nvtx: str | None = None,
        process: int | str | Iterable[int | str] | None = None,
        device: int | Iterable[int] | None = None,
    ) -> Trace:
        """A part of this trace, as the options `--filter-time` and so on choose it.

        Args:
            time: What overlaps this start and end. Each is nanoseconds, a text such as `"2.5s"`, or None.
            nvtx: What happens or is launched inside this range, as `RANGE[@DOMAIN][/INDEX]`.
            process: Processes by pid, by name, by host, or as `"rank:3"`, but not by the views' column `process`.
            device: GPUs, as `cutrace info` numbers them.
        """
        _expect("time", time, (str, Iterable, type(None)), "a start and an end")
        given = {
            "filter-time": time if time is None or isinstance(time, str) else "/".join(map(_time, time)),
            "filter-nvtx": nvtx,
            "filter-process": _joined(process),
            "filter-device": _joined(device),
        }
        given = {name: value for name, value in given.items() if value is not None}
        for name, value in given.items():
            if name in self._options:
                raise UsageError(f"this trace has a filter by {name.removeprefix('filter-')}; filter the whole trace")
            if not value:
                raise UsageError(f"the filter by {name.removeprefix('filter-')} is empty; leave it out to keep all")
        return Trace(self.path, {**self._options, **given})

    def kernels(self) -> pyarrow.Table:
        """Each kernel, with its shape, its GPU and stream, the call that launched it and the range around that."""
        return self._view("kernels")

    def copies(self) -> pyarrow.Table:
        """Each copy, memset and migration, with its size and the kinds of memory."""
        return self._view("copies")

    def calls(self) -> pyarrow.Table:
        """Each call of CUDA, Vulkan, the OS or a library."""
        return self._view("calls")

    def ranges(self) -> pyarrow.Table:
        """Each NVTX range, operator and module."""
        return self._view("ranges")

    def steps(self) -> pyarrow.Table:
        """Each step or frame of each process, as `analyze` finds them."""
        return self._view("steps")

    def idle(self) -> pyarrow.Table:
        """Each stretch of a GPU's idle time. `name` is its cause, and `range` and `call` say where the host was."""
        return self._view("idle")

    def _view(self, name: str) -> pyarrow.Table:
        table = _table("view", trace=self._words(), name=name)
        from ._arrange import arranged

        # This holds the only reference to each column, so that it is freed as soon as it has been replaced.
        columns = dict(zip(table.column_names, table.columns))
        del table
        return arranged(columns)

    def stats(self, report: str) -> pyarrow.Table:
        """A report of `cutrace stats`, such as `"cuda_gpu_kern_sum"` or `"nvtx_sum:stem"`, with the same columns."""
        _expect("report", report, str, "the name of one report")
        return _table("stats", trace=self._words(), report=report)

    def query(self, sql: str, parameters: Sequence[SqlValue] | Mapping[str, SqlValue] = ()) -> pyarrow.Table:
        """The answer of `cutrace query`, or with several statements, that of the last.

        Args:
            sql: SQLite's dialect, over the six views and the tables of the SQLite export. It can change no file, and
                its temporary tables end with the call.
            parameters: The values for each `?` in order, or for each `:name`.
        """
        _expect("sql", sql, str, "a string")
        if isinstance(parameters, (str, bytes)) or not isinstance(parameters, Iterable):
            raise QueryError(f"parameters go in a list, as in [{parameters!r}]")
        values: Any = (
            {name: _sql_value(value) for name, value in parameters.items()}
            if isinstance(parameters, Mapping)
            else [_sql_value(value) for value in parameters]
        )
        return _table("query", QueryError, trace=self._words(), sql=sql, parameters=values)

    def analyze(self, what_if: Mapping[str, float] | None = None) -> Result:
        """The diagnosis of `cutrace analyze`: its `findings`, `gpus`, `steps`, `critical_path` and so on.

        Args:
            what_if: Kernels, ranges or calls, each with how many times as long it would take, as in `{"gemm": 0.5}`.
        """
        _expect("what_if", what_if, (Mapping, type(None)), "a dictionary such as {'gemm': 0.5}")
        changes = [f"{name}={factor}x" for name, factor in (what_if or {}).items()]
        answer = _ask("analyze", trace=self._words(), what_if=changes)
        return Result(answer.value, answer.text)

    def info(self) -> Result:
        """What the whole trace holds, what it lacks and why, as in `cutrace info`."""
        answer = _ask("info", trace=self._words())
        return Result(answer.value, answer.text)

    def report(self) -> str:
        """The HTML page of `cutrace report`. A notebook shows it for a trace that ends a cell."""
        return _ask("report", trace=self._words()).text

    def _repr_html_(self) -> str:
        import html

        # The frame keeps the page's styles and scripts apart from the notebook's.
        return (
            f'<iframe title="cutrace report" sandbox="allow-scripts" allow="clipboard-write" '
            f'style="width: 100%; height: 720px; border: 0" srcdoc="{html.escape(self.report())}"></iframe>'
        )

    def __repr__(self) -> str:
        options = "".join(f", {name.replace('-', '_')}={value!r}" for name, value in self._options.items())
        return f"<cutrace.Trace {self.path!r}{options}>"


def open(
    path: str | os.PathLike[str],
    *,
    step: str | None = None,
    gpu_model: str | None = None,
    peak_tflops: float | Mapping[str, float] | None = None,
    peak_tbps: float | None = None,
) -> Trace:
    """Opens a .cutrace file, an nsys export, a database of nvprof, or a file or directory of torch.profiler.

    Args:
        path: The file, or the directory of a job's ranks.
        step: The range that marks each step, if `analyze` does not find it.
        gpu_model: The model of the GPUs, such as `"H100 SXM"`, where the trace does not name one that cutrace knows.
        peak_tflops: A GPU's peak rate for every type, or for each, as in `{"bf16": 989}`.
        peak_tbps: The peak rate of a GPU's memory.

    Raises:
        OpenError: If it is not a trace that can be read.
    """
    options = {"step": step, "gpu-model": gpu_model, "peak-tflops": peak_tflops, "peak-tbps": peak_tbps}
    return Trace(path, {name: _joined(value) for name, value in options.items()})


def diff(
    a: Trace | str | os.PathLike[str],
    b: Trace | str | os.PathLike[str],
    *,
    fail_above: float | str | None = None,
    fail_memory_above: float | str | None = None,
) -> Result:
    """What got slower or faster from `a` to `b`, as in `cutrace diff`.

    Args:
        a: The trace from before, or its path.
        b: The trace from after.
        fail_above: A percentage. `failed` is true if something is slower by more, beyond the noise.
        fail_memory_above: The same for the peaks of memory.
    """
    before, after = ((side if isinstance(side, Trace) else open(side))._words() for side in (a, b))
    answer = _ask(
        "diff", a=before, b=after, fail_above=_joined(fail_above), fail_memory_above=_joined(fail_memory_above)
    )
    return Result(answer.value, answer.text)
