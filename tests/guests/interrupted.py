"""Has a signal arrive inside a garbage collection. Its handler's exception must reach the program."""

import ctypes
import functools
import gc
import signal

# A shell starts its background jobs with SIGINT ignored, and Python then installs no handler.
signal.signal(signal.SIGINT, signal.default_int_handler)
gc.callbacks.insert(0, functools.partial(ctypes.PyDLL(None)["raise"], signal.SIGINT))
gc.callbacks[0].func.argtypes = (ctypes.c_int, ctypes.py_object, ctypes.py_object)
gc.disable()
try:
    gc.collect()
    print("the interrupt was lost")
except KeyboardInterrupt:
    print("interrupted")
del gc.callbacks[0]
