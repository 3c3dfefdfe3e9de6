"""Sends requests to a process of the `cutrace` command, which does all the reading.

cli/src/serve/mod.rs is the other end, and describes the protocol.
"""

from __future__ import annotations

import atexit
import contextlib
import io
import json
import os
import select
import signal
import subprocess
import tempfile
from collections import deque
from typing import TYPE_CHECKING, Any, NamedTuple

from ._command import find_command
from ._errors import Error, OpenError, TraceWarning, UsageError, warn

if TYPE_CHECKING:
    import pyarrow

PROTOCOL = 1


class Answer(NamedTuple):
    value: Any
    text: str
    table: pyarrow.Table | None


class InterruptiblePipe(io.FileIO):
    """A library such as Polars makes the kernel restart a read after Ctrl-C. It never restarts a poll."""

    def readinto(self, buffer: Any) -> int:
        waiting = select.poll()
        waiting.register(self, select.POLLIN)
        waiting.poll()
        return super().readinto(buffer) or 0


class Worker:
    def __init__(self) -> None:
        command = find_command()
        self.cache = os.environ.get("XDG_CACHE_HOME")
        self.messages = tempfile.TemporaryFile()
        try:
            # In a session of its own, it does not get a Ctrl-C that was meant for something else.
            self.process = subprocess.Popen(
                [command, "serve-python", str(PROTOCOL)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self.messages,
                cwd="/",
                env={**os.environ, "CUTRACE_SESSION": "off"},
                start_new_session=True,
            )
        except OSError as error:
            self.messages.close()
            raise Error(f"cannot start {command}: {error.strerror}") from None
        assert self.process.stdin and self.process.stdout
        self.requests = self.process.stdin
        with self.process.stdout as answers:
            self.answers = io.BufferedReader(InterruptiblePipe(os.dup(answers.fileno())))

    def exchange(self, request: bytes) -> tuple[dict[str, Any], pyarrow.Table | None]:
        table = None
        try:
            self.requests.write(request)
            self.requests.flush()
            line = self.answers.readline()
            if line == b"table\n":
                from pyarrow import ipc

                table = ipc.open_stream(self.answers).read_all()
                line = self.answers.readline()
            return json.loads(line), table
        except (BrokenPipeError, ValueError) as error:
            raise self.failure(error) from None
        except OSError as error:
            # A plain one is pyarrow's, for a stream that is cut short. A TimeoutError would be a signal handler's.
            if type(error) is OSError:
                raise self.failure(error) from None
            raise

    def failure(self, error: Exception) -> Error:
        """Says why the answers ended early."""
        self.end()
        self.messages.seek(0)
        message = self.messages.read().decode(errors="replace").strip().removeprefix("cutrace: ")
        status = self.process.returncode
        if status == -signal.SIGKILL:
            return Error(
                "the process that read the trace was killed, perhaps for lack of memory; `filter` chooses a part"
            )
        return Error(message or f"the process that read the trace ended with status {status}: {error}")

    def end(self) -> None:
        """The process ends when its input does, whatever it is doing."""
        with contextlib.suppress(BrokenPipeError):
            self.requests.close()
        self.answers.close()
        self.process.wait()

    def close(self) -> None:
        self.end()
        self.messages.close()


# Each thread that reads at the same time has a worker. Taking one and putting it back are atomic, so there is no lock
# that a fork could inherit.
_idle: deque[Worker] = deque()
_all: set[Worker] = set()
_inherited: list[Worker] = []
MOST_IDLE = 4


def _take() -> Worker:
    while True:
        try:
            worker = _idle.pop()
        except IndexError:
            worker = Worker()
            _all.add(worker)
            return worker
        if worker.process.poll() is None and worker.cache == os.environ.get("XDG_CACHE_HOME"):
            return worker
        _discard(worker)


def _discard(worker: Worker) -> None:
    worker.close()
    _all.discard(worker)


def ask(action: str, misuse: type[UsageError] = UsageError, **arguments: Any) -> Answer:
    """`misuse` is the error for a request that is wrong."""
    request = json.dumps({action: arguments}).encode() + b"\n"
    worker = _take()
    try:
        ending, table = worker.exchange(request)
    except BaseException:
        _discard(worker)
        raise
    if len(_idle) < MOST_IDLE:
        _idle.append(worker)
    else:
        _discard(worker)
    if "error" in ending:
        kinds: dict[str, type[Error]] = {"open": OpenError, "usage": misuse}
        raise kinds.get(ending["error"], Error)(ending["message"])
    for message in ending["warnings"]:
        warn(message, TraceWarning)
    return Answer(ending["value"], ending["text"], table)


@atexit.register
def _close_idle() -> None:
    while _idle:
        _discard(_idle.pop())


def _leave_to_the_parent() -> None:
    """A forked child must neither use its parent's workers nor keep their input open."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for worker in _all:
        for stream in (worker.requests, worker.answers):
            # Closing the stream would take a lock that a thread of the parent may hold.
            if not stream.closed:
                os.dup2(nothing, stream.fileno(), inheritable=False)
    os.close(nothing)
    _inherited.extend(_all)
    _all.clear()
    _idle.clear()


os.register_at_fork(after_in_child=_leave_to_the_parent)
