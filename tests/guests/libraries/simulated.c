// Stands in for cuBLAS, cuDNN and NCCL on the simulated GPU. Each call checks its arguments, and returns VERSION.
#include "../cuda_guest.h"
#include "calls.h"

int cublasGemmStridedBatchedEx(LONGS_23) {
    REQUIRE(a == 1 && f == 6 && g == 7 && i == 9 && w == 23);
    return launch(kernel_named("gemm"), 100, NULL), VERSION;
}

int cudnnBatchNormalizationForwardTraining(long a, double factor, long b, double epsilon) {
    REQUIRE(a == 1 && factor == 0.5 && b == 2 && epsilon == 1e-5);
    return VERSION;
}

// The kernel lasts as many microseconds as `comm` says.
int ncclAllReduce(void *from, void *to, size_t count, int type, int operation, long comm, void *stream) {
    return launch(kernel_named("ncclDevKernel_AllReduce"), comm, NULL), 0;
}

// The handle is what was given as the rank.
int ncclCommInitRank(long *out, int size, UniqueId id, int rank) { return *out = rank, 0; }
