"""Takes some steps, says "ready", and waits for ever in the next."""

import threading

import nvtx


def wait_for_shard() -> None:
    threading.Event().wait()  # shard


for step in range(9):
    with nvtx.annotate("step"):
        if step == 8:
            print("ready", flush=True)
            wait_for_shard()
