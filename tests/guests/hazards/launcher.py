"""Starts nodes as `ros2 launch` does, kills the one that ignores Ctrl-C, and writes their counts to a file."""

import signal
import subprocess
import sys
import time
from pathlib import Path

import nvtx


def catch_interruptions():
    interruptions = []
    signal.signal(signal.SIGINT, lambda *_: interruptions.append(True))
    return interruptions


def node(name, obeys):
    interruptions, count = catch_interruptions(), 0
    while not (interruptions and obeys):
        with nvtx.annotate(name):
            count += 1
        if count == 1:
            print("up", flush=True)
        time.sleep(0.001)
    print(name, count)


def launch(cpp_node):
    commands = [
        [cpp_node, "camera"],
        [cpp_node, "lidar"],
        *([sys.executable, __file__, "node", name] for name in ("planner", "stubborn")),
    ]
    nodes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for command in commands]
    for process in nodes:
        process.stdout.readline()
    # Not sigwait: nvtx imports numpy, whose threads would take a signal that came just before it.
    interruptions = catch_interruptions()
    print("ready", flush=True)
    while not interruptions:
        time.sleep(0.001)
    counts = [process.communicate()[0] for process in nodes[:-1]]
    try:
        nodes[-1].wait(timeout=0.3)
    except subprocess.TimeoutExpired:
        nodes[-1].kill()
    Path("counts").write_text("".join(counts))
    return nodes[-1].wait() != -signal.SIGKILL


if sys.argv[1] == "node":
    node(sys.argv[2], obeys=sys.argv[2] != "stubborn")
else:
    sys.exit(launch(sys.argv[1]))
