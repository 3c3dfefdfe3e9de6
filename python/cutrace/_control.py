"""Lets a traced program start and stop its own captures, as cutrace.h does.

Tracing must never harm the program, so a request that fails is a warning, not an error.
"""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Callable
from contextlib import ContextDecorator
from typing import Any, TypeVar, Union, overload

from ._errors import CaptureWarning, UsageError, warn

Name = Union[str, int, os.PathLike[str], None]
Function = TypeVar("Function", bound=Callable[..., Any])

OK, ABSENT, REFUSED = 0, 1, 2
REMEDIES = {
    "start": "the file must be writable, and no capture running, as under `cutrace profile --start-later=true`",
    "stop": "no capture may be running",
    "dump": "a dump needs `cutrace profile --flight-recorder`",
    "flush": "no capture may be running",
}


@functools.cache
def _function(action: str) -> Any:
    return getattr(ctypes.CDLL(None), f"cutrace_{action}", None)


def _ask(action: str, name: Name = None) -> bool:
    encoded = None if name is None else os.fsencode(name if isinstance(name, (bytes, os.PathLike)) else str(name))
    if encoded and b"\0" in encoded:
        raise UsageError(f"the name {name!r} has a NUL character, which no file's name can")
    function = _function(action)
    status: int = function(encoded) if function else ABSENT
    if status == REFUSED:
        warn(f"cutrace refused to {action}, and says why on stderr: {REMEDIES[action]}", CaptureWarning)
    elif status not in (OK, ABSENT):
        warn(f"cutrace could not {action}, since its collector is stopped or dead", CaptureWarning)
    return status == OK


def is_traced() -> bool:
    """Whether this program runs under cutrace, whether or not a capture is running."""
    return _function("start") is not None and os.environ.get("CUTRACE_SESSION", "off") != "off"


def start(name: Name = None) -> bool:
    """Begins a capture of the whole process tree into NAME.cutrace, and returns whether it did.

    Run the program with `cutrace profile --start-later=true`. With no name, that of `-o` is used. A relative one starts
    from the directory in which the session began.
    """
    return _ask("start", name)


def stop() -> bool:
    """Ends the capture, and returns whether it did. Its file is then whole.

    GPU work that has not finished is left out, so synchronise first.
    """
    return _ask("stop")


def dump(name: Name = None) -> bool:
    """Writes what the flight recorder holds to NAME.cutrace or the next numbered file, and returns whether it did."""
    return _ask("dump", name)


def flush() -> bool:
    """Waits until all events so far are in the file, and returns whether they are. The capture goes on."""
    return _ask("flush")


class Capture(ContextDecorator):
    """What `capture` returns."""

    def __init__(self, name: Name) -> None:
        self._name = name
        self._starter: int | None = None

    def _recreate_cm(self) -> Capture:
        """A decorated function may be in several calls at once, so each gets its own."""
        return Capture(self._name)

    def __enter__(self) -> bool:
        has_started = start(self._name)
        self._starter = os.getpid() if has_started else None
        return has_started

    def __exit__(self, *_error: object) -> None:
        # A child that was forked inside the block leaves it too, and the capture is its parent's.
        if self._starter == os.getpid():
            stop()


@overload
def capture(name: Name = None) -> Capture: ...
@overload
def capture(name: Function) -> Function: ...
def capture(name: Any = None) -> Any:
    """Captures a block, or as a decorator each call of a function, into NAME.cutrace.

    In a program that is not traced, it does nothing. `as` gets whether a capture began. One that was running before is
    left to run. See `start` and `stop`.
    """
    return Capture(None)(name) if callable(name) else Capture(name)
