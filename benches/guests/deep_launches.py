"""For each line of its input, launches 500 kernels under 40 frames of Python, and prints the seconds."""

import ctypes
import sys
import time

launch = ctypes.CDLL("liblaunches.so").launch_many
# A function for each frame, as in a real stack.
functions = {"launch": launch}
for depth in range(39):
    exec(f"def level{depth}(): return {f'level{depth - 1}()' if depth else 'launch(500)'}", functions)
for _ in sys.stdin:
    start = time.perf_counter()
    functions["level38"]()
    print(time.perf_counter() - start, flush=True)
    launch(0)
