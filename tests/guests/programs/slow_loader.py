"""A real DataLoader with slow workers feeds launches on the simulated GPU. Prints how long it waited, in ns."""

import ctypes
import time
from multiprocessing import connection

import torch
from torch.utils.data import DataLoader, Dataset, get_worker_info


class Slow(Dataset):
    def __len__(self):
        return 240

    def __getitem__(self, index):
        # Each is the slower one for half of the run. At equal speeds, only the later starter may be waited for.
        time.sleep(0.02 if get_worker_info().id == index // 120 else 0.01)
        return torch.zeros(16)


def timed_wait(*arguments, wait=connection.wait):
    start = time.perf_counter_ns()
    ready = wait(*arguments)
    waits[-1] += time.perf_counter_ns() - start
    return ready


cuda, handles = ctypes.CDLL("libcuda.so.1"), [ctypes.c_void_p() for _ in range(3)]
context, module, kernel = handles
batches = iter(DataLoader(Slow(), batch_size=4, num_workers=2))
assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == cuda.cuCtxSetCurrent(context) == 0
assert cuda.cuModuleLoadData(ctypes.byref(module), b"") == 0
assert cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"train") == 0

# Only the wait for a batch counts: receiving it is time on a socket, which is another cause.
waits, connection.wait = [], timed_wait
for _ in range(60):
    waits.append(0)
    next(batches)
    assert cuda.cuLaunchKernel(kernel, 5000, 1, 1, 32, 1, 1, 0, None, None, None) == cuda.cuCtxSynchronize() == 0
print(sum(waits[2:]))
