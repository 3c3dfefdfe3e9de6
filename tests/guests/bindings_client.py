"""An ordinary cuda-bindings program."""

import numpy
from cuda.bindings import driver


def call(function, *arguments):
    error, *values = function(*arguments)
    assert error == driver.CUresult.CUDA_SUCCESS, f"{function.__name__}: {error}"
    return values[0] if values else None


call(driver.cuInit, 0)
context = call(driver.cuCtxCreate, None, 0, call(driver.cuDeviceGet, 0))
module = call(driver.cuModuleLoadData, b"any image\0")
kernel = call(driver.cuModuleGetFunction, module, b"saxpy")
values = numpy.arange(256, dtype=numpy.float32)
on_device = call(driver.cuMemAlloc, values.nbytes)
call(driver.cuMemcpyHtoD, on_device, values, values.nbytes)
for _ in range(5):
    call(driver.cuLaunchKernel, kernel, 2, 1, 1, 128, 1, 1, 0, 0, 0, 0)
call(driver.cuCtxSynchronize)
back = numpy.zeros_like(values)
call(driver.cuMemcpyDtoH, back, on_device, back.nbytes)
call(driver.cuMemFree, on_device)
call(driver.cuCtxDestroy, context)
print(back.sum())
