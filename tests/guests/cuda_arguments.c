// Calls whose arguments the trace should show, on two devices.
#include "cuda_guest.h"

int main(void) {
    static char host[4096];
    CUdeviceptr near, other, far;
    CUcontext second = use_device(1);
    CU(cuMemAlloc(&far, 1000));
    CUcontext first = use_device(0);
    CU(cuMemAlloc(&near, 4096));
    CU(cuMemAlloc(&other, 2048));

    CU(cuMemcpyHtoD(near, host, 11));
    CU(cuMemcpyDtoHAsync(host, near, 12, CU_STREAM_PER_THREAD));
    CU(cuMemcpy(other, near, 13));
    CU(cuMemcpy((CUdeviceptr)host, near + 8, 14));
    CU(cuMemcpyPeerAsync(far, second, near, first, 15, CU_STREAM_LEGACY));
    CU(cuMemcpy2D(&(CUDA_MEMCPY2D){.srcMemoryType = CU_MEMORYTYPE_HOST,
                                   .srcHost = host,
                                   .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                                   .dstDevice = near,
                                   .WidthInBytes = 4,
                                   .Height = 4}));
    CU(cuMemcpy3D(&(CUDA_MEMCPY3D){.srcMemoryType = CU_MEMORYTYPE_DEVICE,
                                   .srcDevice = near,
                                   .dstMemoryType = CU_MEMORYTYPE_ARRAY,
                                   .WidthInBytes = 2,
                                   .Height = 3,
                                   .Depth = 3}));
    CUdeviceptr to[] = {near, other}, from[] = {(CUdeviceptr)host, (CUdeviceptr)host};
    CU(cuMemcpyBatchAsync(to, from, (size_t[]){9, 10}, 2, NULL, NULL, 0, NULL));
    CU(cuMemsetD32(near, 7, 5));
    REQUIRE(cuMemcpy2D(NULL) == CUDA_ERROR_INVALID_VALUE);

    CUmodule module;
    CUfunction function;
    CU(cuModuleLoadData(&module, ""));
    CU(cuModuleGetFunction(&function, module, "_Z5scalePfi"));
    CU(cuLaunchKernel(function, 1, 2, 3, 4, 5, 6, 128, NULL, NULL, NULL));
    REQUIRE(cuLaunchKernel(function, 1, 1, 1, 2048, 1, 1, 0, NULL, NULL, NULL) == CUDA_ERROR_INVALID_VALUE);
    // The old handle comes back, for a kernel whose name was never passed.
    CU(cuModuleUnload(module));
    CU(cuModuleLoadData(&module, ""));
    CU(cuModuleEnumerateFunctions(&function, 1, module));
    launch(function, 1, NULL);

    CUlibrary library;
    CUkernel kernel;
    CU(cuLibraryLoadData(&library, "", NULL, NULL, 0, NULL, NULL, 0));
    CU(cuLibraryGetKernel(&kernel, library, "from_library"));
    CU(cuLaunchKernelEx(&(CUlaunchConfig){7, 8, 9, 1, 2, 3, 64, CU_STREAM_PER_THREAD, NULL, 0}, (CUfunction)kernel,
                        NULL, NULL));
    CU(cuKernelGetFunction(&function, kernel));
    launch(function, 2, NULL);
}
