// What guests of the simulated GPU need.
#pragma once
#include <cuda.h>

#include "guest.h"

#define CU(call) REQUIRE((call) == CUDA_SUCCESS)

CUresult cuProfilerStop(void);

static inline CUcontext use_device(CUdevice device) {
    CUcontext context;
    CU(cuInit(0));
    CU(cuDevicePrimaryCtxRetain(&context, device));
    CU(cuCtxSetCurrent(context));
    return context;
}

static inline CUfunction kernel_named(const char *name) {
    CUmodule module;
    CUfunction function;
    CU(cuModuleLoadData(&module, ""));
    CU(cuModuleGetFunction(&function, module, name));
    return function;
}

// On the simulated GPU, each block takes a microsecond.
static inline void launch(CUfunction function, unsigned microseconds, CUstream stream) {
    CU(cuLaunchKernel(function, microseconds, 1, 1, 32, 1, 1, 0, stream, NULL, NULL));
}
