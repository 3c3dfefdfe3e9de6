"""`capture`, `start`, `stop` and `dump`, in programs that are traced and in one that is not."""

import os
import subprocess
import sys
import textwrap

import cutrace
import pytest

PRELUDE = """
import cutrace, os, time
def work(times):
    for _ in range(times):
        os.close(os.open("/dev/null", os.O_RDONLY))
"""


def run_traced(options, script):
    program = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
    command = ["cutrace", "profile", "--osrt-threshold=0", *options.split(), *program]
    return subprocess.run(command, capture_output=True, text=True, check=True)


def closes(name):
    return cutrace.open(f"{name}.cutrace").calls()["name"].to_pylist().count("close")


@pytest.mark.filterwarnings("error")
def test_nothing_happens_in_a_program_that_is_not_traced():
    with cutrace.capture("step") as is_capturing:
        assert not is_capturing
    assert [cutrace.is_traced(), cutrace.start(), cutrace.flush(), cutrace.dump(), cutrace.stop()] == [False] * 5
    assert cutrace.capture(abs)(-1) == cutrace.capture(10)(abs)(-1) == 1
    assert os.listdir() == []


def test_importing_it_loads_nothing_that_only_reading_needs():
    script = "import cutrace, sys; print([name for name in ('pyarrow', 'subprocess', 'json') if name in sys.modules])"
    assert subprocess.check_output([sys.executable, "-S", "-c", script], text=True) == "[]\n"


def test_each_block_gets_a_trace_which_the_program_can_read_at_once():
    script = """
        assert cutrace.is_traced()
        work(100)
        with cutrace.capture("step-10") as is_capturing:
            work(3)
        print(is_capturing, cutrace.open("step-10.cutrace").info()["warnings"])
        try:
            with cutrace.capture("failed"):
                work(5)
                raise KeyError
        except KeyError:
            work(100)
        cutrace.capture("decorated")(work)(7)
        assert cutrace.start("by-hand")
        work(2)
        assert cutrace.flush() and cutrace.stop()
    """
    assert run_traced("--start-later=true", script).stdout == "True []\n"
    assert [closes(name) for name in ["step-10", "failed", "decorated", "by-hand"]] == [3, 5, 7, 2]
    # The process that read the first trace was still there, and is no part of the program.
    assert "cutrace" not in [process["name"] for process in cutrace.open("by-hand.cutrace").info()["processes"]]


def test_a_capture_that_was_running_is_left_to_run_with_a_warning():
    script = """
        with cutrace.capture("inner") as is_capturing:
            print(is_capturing)
        os.getpid(), time.sleep(0.001), os.fsync(os.open("file", os.O_CREAT))
    """
    ran = run_traced("-o whole", script)
    assert (ran.stdout, sorted(os.listdir())) == ("False\n", ["file", "whole.cutrace"])
    assert "<string>:7: CaptureWarning: cutrace refused to start" in ran.stderr
    assert "fsync" in cutrace.open("whole.cutrace").calls()["name"].to_pylist()


def test_a_forked_child_that_leaves_the_block_does_not_end_its_parents_capture():
    script = """
        with cutrace.capture("parent"):
            if not os.fork():
                raise SystemExit
            os.wait()
            os.fsync(os.open("file", os.O_CREAT))
    """
    run_traced("--start-later=true", script)
    assert "fsync" in cutrace.open("parent.cutrace").calls()["name"].to_pylist()


def test_dump_writes_what_the_flight_recorder_holds():
    run_traced("--flight-recorder=60s", "os.fsync(os.open('file', os.O_CREAT)); assert cutrace.dump('moment')")
    assert "fsync" in cutrace.open("moment.cutrace").calls()["name"].to_pylist()
