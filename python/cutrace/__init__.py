"""Read the traces of cutrace, Nsight Systems and torch.profiler, and capture parts of a traced program.

trace = cutrace.open("run.cutrace")
kernels = trace.kernels().to_pandas()
print(trace.analyze())

with cutrace.capture("step-10"):
    train_step()
"""

from ._control import capture, dump, flush, is_traced, start, stop
from ._errors import CaptureWarning, Error, OpenError, QueryError, TraceWarning, UsageError
from ._result import Result
from ._trace import Trace, diff, open

__all__ = [
    "CaptureWarning",
    "Error",
    "OpenError",
    "QueryError",
    "Result",
    "Trace",
    "TraceWarning",
    "UsageError",
    "capture",
    "diff",
    "dump",
    "flush",
    "is_traced",
    "open",
    "start",
    "stop",
]
__version__ = "0.2.0"
