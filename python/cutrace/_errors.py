"""The errors and warnings of the package. Each message says what to do."""

import os
import sys
import warnings


class Error(Exception):
    """Any failure of cutrace."""

    __module__ = "cutrace"


class OpenError(Error):
    """The path is not that of a trace that can be read."""

    __module__ = "cutrace"


class UsageError(Error, ValueError):
    """An argument is wrong, or names something that the trace does not have."""

    __module__ = "cutrace"


class QueryError(UsageError):
    """The SQL is wrong, or would change something."""

    __module__ = "cutrace"


class TraceWarning(UserWarning):
    """A result lacks something, such as events that were lost while recording."""

    __module__ = "cutrace"


class CaptureWarning(UserWarning):
    """The program is being traced, but a capture could not be started, stopped or dumped."""

    __module__ = "cutrace"


def warn(message: str, category: type[Warning]) -> None:
    """Charges the warning to the line that called the package."""
    frame, level = sys._getframe(), 1
    package = os.path.dirname(__file__)
    while frame.f_back and (
        os.path.dirname(frame.f_code.co_filename) == package or frame.f_globals.get("__name__") == "contextlib"
    ):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
