import numpy
from numba import cuda


@cuda.jit
def increment(values):
    values[cuda.grid(1)] += 1


on_device = cuda.to_device(numpy.arange(1024))
for _ in range(7):
    increment[8, 128](on_device)
print(on_device.copy_to_host().sum())
