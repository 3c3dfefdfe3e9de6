"""Answers each line after some work and a wait, while a second thread waits for ever."""

import sys
import threading
import time


def handle():
    total = sum(number * number for number in range(200_000))
    time.sleep(0.005)
    return total


def idle():
    threading.Event().wait()


threading.Thread(target=idle, daemon=True).start()
print("ready", flush=True)
for _ in sys.stdin:
    handle()
    print("done", flush=True)
