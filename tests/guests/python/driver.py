"""The simulated driver. `launch` is the driver's own function, so that its caller's line is the innermost."""

import ctypes

cuda = ctypes.CDLL("libcuda.so.1")


def handle(make, *rest):
    made = ctypes.c_void_p()
    assert make(ctypes.byref(made), *rest) == 0
    return made


assert cuda.cuInit(0) == 0
context = handle(cuda.cuDevicePrimaryCtxRetain, 0)
cuda.cuCtxSetCurrent(context)
module, stream = handle(cuda.cuModuleLoadData, b""), handle(cuda.cuStreamCreate, 1)
launch = cuda.cuLaunchKernel


def kernel(name, microseconds=10):
    """The arguments of `launch`."""
    return handle(cuda.cuModuleGetFunction, module, name.encode()), microseconds, 1, 1, 32, 1, 1, 0, stream, None, None


def capture(work):
    graph = ctypes.c_void_p()
    assert cuda.cuStreamBeginCapture_v2(stream, 0) == 0
    work()
    assert cuda.cuStreamEndCapture(stream, ctypes.byref(graph)) == 0
    return handle(cuda.cuGraphInstantiateWithFlags, graph, ctypes.c_uint64(0))
