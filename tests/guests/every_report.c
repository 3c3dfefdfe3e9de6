// Gives every report and every rule some rows.
#include "cuda_guest.h"

int main(void) {
    enum { BYTES = 1 << 20 };
    static char pageable[BYTES];
    void *pinned;
    CUdeviceptr device;
    use_device(0);
    CUfunction scale = kernel_named("_Z5scaleIfEvPT_S0_"), add = kernel_named("add");
    CU(cuMemAlloc(&device, BYTES) || cuMemAllocHost(&pinned, BYTES));
    nvtxRangeId_t epoch = nvtxRangeStartA("epoch");
    for (int step = 0; step < 6; step++) {
        nvtxRangePushA("step");
        CU(cuMemcpyHtoDAsync(device, pageable, BYTES >> step, NULL) || cuMemcpyHtoD(device, pinned, BYTES >> step));
        nvtxRangePushA("forward");
        launch(scale, 100 + 10 * step, NULL);
        launch(add, 50, NULL);
        nvtxRangePop();
        CU(cuMemsetD8((CUdeviceptr)pinned, 0, 64) || cuMemcpyDtoH(pinned, device, 8) || cuCtxSynchronize());
        usleep(1000);
        nvtxRangePop();
    }
    nvtxRangeEnd(epoch);
    launch(add, 50, NULL);
    return cuCtxSynchronize();
}
