"""An ordinary numba-cuda program."""

import numpy
from numba import cuda


@cuda.jit
def increment(values):
    values[cuda.grid(1)] += 1


on_device = cuda.to_device(numpy.arange(1024))
stream = cuda.stream()
for _ in range(7):
    increment[256, 4, stream](on_device)
stream.synchronize()
print(len(on_device.copy_to_host()))
