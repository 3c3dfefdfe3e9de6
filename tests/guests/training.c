// A training loop on the GPU of its RANK. Each line of stdin is a number of steps to take, and is answered with 0.
// A step sleeps for its batch, which takes rank 1 longer, and then waits for three kernels.
#include "cuda_guest.h"

int main(void) {
    int rank = atoi(getenv("RANK") ?: "0");
    use_device(rank);
    CUfunction gemm = kernel_named("gemm"), softmax = kernel_named("softmax");
    for (long steps; scanf("%ld", &steps) == 1; puts("0"), fflush(stdout)) {
        while (steps--) {
            nvtxRangePushA("step");
            nvtxRangePushA("load batch");
            usleep(rank == 1 ? 12000 : 3000);
            nvtxRangePop();
            nvtxRangePushA("forward");
            launch(gemm, 6000, NULL);
            launch(softmax, 1000, NULL);
            launch(gemm, 6000, NULL);
            CU(cuCtxSynchronize());
            nvtxRangePop();
            nvtxRangePop();
        }
    }
    return 0;
}
