"""Spreads heat along a rod, with a numba-cuda kernel."""

import numpy
from numba import cuda
from numpy.typing import NDArray

POINTS, THREADS, STEPS = 1 << 16, 256, 100


def spread(old: NDArray[numpy.float32], new: NDArray[numpy.float32]) -> None:
    at = cuda.grid(1)
    if 0 < at < POINTS - 1:
        new[at] = (old[at - 1] + 2 * old[at] + old[at + 1]) / 4


if __name__ == "__main__":
    rod = numpy.zeros(POINTS, numpy.float32)
    rod[POINTS // 2] = 1000
    kernel, old, new = cuda.jit(spread), cuda.to_device(rod), cuda.to_device(rod)
    for _ in range(STEPS):
        kernel[POINTS // THREADS, THREADS](old, new)
        old, new = new, old
    print(f"the hottest point is at {old.copy_to_host().max():.2f} degrees")
