"""The process that reads is neither noticed nor left behind."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cutrace
import pytest
from cutrace import _worker

ENDLESS = "WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t) SELECT count(*) FROM t"


def wait_until(condition):
    while not (found := condition()):
        time.sleep(0.005)
    return found


def is_querying(pid):
    try:
        return any(os.readlink(file).endswith("/timeline") for file in Path(f"/proc/{pid}/fd").iterdir())
    except FileNotFoundError:
        return False


def querying_worker():
    return wait_until(lambda: [each.process for each in list(_worker._all) if is_querying(each.process.pid)])[0]


def count_kernels(trace):
    return trace.kernels().num_rows


def test_other_threads_run_and_read_while_one_waits_and_a_killed_worker_is_an_error(trace):
    with ThreadPoolExecutor(9) as threads:
        endless = threads.submit(trace.query, ENDLESS)
        worker = querying_worker()
        assert list(threads.map(count_kernels, [trace] * 16)) == [48] * 16
        assert not endless.done()
        worker.kill()
        with pytest.raises(cutrace.Error, match="was killed, perhaps for lack of memory"):
            endless.result()
    assert count_kernels(trace) == 48


def test_ctrl_c_ends_a_query_and_its_worker(trace):
    workers = []

    def interrupt():
        workers.append(querying_worker())
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    # Importing Polars has the same effect.
    signal.siginterrupt(signal.SIGINT, False)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        trace.query(ENDLESS)
    assert workers[0].returncode == 0
    assert count_kernels(trace) == 48


def test_a_worker_that_died_while_idle_is_replaced(trace):
    for worker in _worker._idle:
        worker.process.kill()
        worker.process.wait()
    assert count_kernels(trace) == 48


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_forked_children_read_with_workers_of_their_own(trace):
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map(count_kernels, [trace] * 8) == [48] * 8
        assert count_kernels(trace) == 48
        # This waits for each worker's input to end, which the living children must not hold open.
        _worker._close_idle()


def test_a_worker_ends_with_a_program_that_is_killed(trace):
    script = f"""if True:
        import cutrace
        trace = cutrace.open({trace.path!r})
        print(cutrace._worker._idle[0].process.pid, flush=True)
        trace.query({ENDLESS!r})
    """
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as program:
        pid = int(program.stdout.readline())
        wait_until(lambda: is_querying(pid))
        program.kill()
    wait_until(lambda: not is_querying(pid))


def test_a_missing_command_and_one_of_another_version_are_named(trace, monkeypatch):
    _worker._close_idle()
    monkeypatch.setattr(_worker, "PROTOCOL", 0)
    with pytest.raises(cutrace.Error, match="of different versions"):
        trace.info()
    monkeypatch.setenv("PATH", "")
    with pytest.raises(cutrace.Error, match="neither beside this package nor on PATH"):
        trace.info()
