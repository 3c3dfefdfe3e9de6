"""scenes.py NAME: one situation for `--python`. A line that a test looks for ends with a comment that names it."""

import ctypes
import importlib.util
import multiprocessing
import os
import sys
import threading
import time


def augment(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end: sum(range(1000))  # augment  # noqa: E701  # fmt: skip


def training():
    from driver import cuda, kernel, launch, stream

    forward, backward = kernel("forward", 2000), kernel("backward", 3000)
    for _ in range(12):
        augment(0.05)
        time.sleep(0.05)  # sleep
        launch(*forward)  # forward
        launch(*backward)  # backward
        cuda.cuStreamSynchronize(stream)  # wait


def children():
    for method in ("fork", "spawn"):
        child = multiprocessing.get_context(method).Process(target=augment, args=(0.3,))
        child.start()
        child.join()
    print(threading.active_count(), len(os.listdir("/proc/self/task")), sorted(os.listdir("/proc/self/fd")))


def daemons():
    """The interpreter frees the frames of these threads as it exits, while they are inside hooks."""
    from driver import context, cuda, kernel, launch, stream

    def work(depth, arguments):
        if depth:
            work(depth - 1, arguments)
        cuda.cuCtxSetCurrent(context)
        started.wait()
        while True:
            launch(*arguments)
            cuda.cuStreamSynchronize(stream)
            time.sleep(0.001)

    started = threading.Barrier(9)
    for number in range(8):
        threading.Thread(target=work, args=(200, kernel("spin", 300 * number + 1)), daemon=True).start()
    started.wait()
    time.sleep(0.01)
    print("done")


def graph():
    import nvtx
    from driver import capture, cuda, kernel, launch, stream

    attend, project = kernel("attend", 30), kernel("project", 10)

    def model():
        for _ in range(2):
            with nvtx.annotate("attention"):
                launch(*attend)  # attend
            launch(*project)  # project

    with nvtx.annotate("capture"):
        executable = capture(model)
    for _ in range(2):
        cuda.cuProfilerStart()
        for _ in range(3):
            cuda.cuGraphLaunch(executable, stream)  # replay
        cuda.cuStreamSynchronize(stream)
        cuda.cuProfilerStop()


def overflow():
    """Garbage is collected at every depth, up to the limit on recursion."""

    def recurse():
        return [[[] for _ in range(2000)], recurse()]

    try:
        recurse()
    except RecursionError:
        print("caught")


def finder():
    """An import hook that asks all the others, as ours does."""

    class Delegate:
        def find_spec(self, name, *rest):
            others = (other.find_spec(name, *rest) for other in sys.meta_path if other is not self)
            return next(filter(None, others), None)

    sys.meta_path.insert(0, Delegate())
    print(importlib.util.find_spec("torch") is None)


def changing():
    """Each function is called from one line only, and for so short a time that the stack changes under any reader."""

    def left():
        return ctypes.sizeof(ctypes.c_int)

    def right():
        return ctypes.sizeof(ctypes.c_long)

    end = time.thread_time() + 1
    while time.thread_time() < end:
        for _ in range(1000):
            left()  # left
            right()  # right


if __name__ == "__main__":
    {"busy": lambda: augment(0.3), **globals()}[sys.argv[1]]()
