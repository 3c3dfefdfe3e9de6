"""Collects garbage, and shares the GIL with a busy thread. It prints what an annotation could have changed."""

import gc
import sys
import threading
import time

is_done = False


def keep_busy():
    while not is_done:
        pass


gc.disable()
for _ in range(8):
    gc.collect()
thread = threading.Thread(target=keep_busy)
thread.start()
for _ in range(40):
    time.sleep(0.0001)
is_done = True
thread.join()
print(sys.path, getattr(sys.modules.get("sitecustomize"), "MARK", None))
