// A loop that leaves its GPU idle: each step reads its batch only after the last step has finished.
// With --prefetch, it reads while the GPU works. docs/analyze.md walks through both.
#include <cuda.h>
#include <fcntl.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : (fputs("failed: " #condition "\n", stderr), exit(1)))
#define CU(call) CHECK((call) == CUDA_SUCCESS)

enum { STEPS = 50, BATCH_BYTES = 64 << 20, BLOCKS = 20000 };

// A kernel that only counts, in PTX so that this builds without nvcc.
static const char TRAIN[] =
    ".version 6.0\n.target sm_50\n.address_size 64\n"
    ".visible .entry train() { .reg .u32 n, t; .reg .pred more; mov.u32 n, 50000;\n"
    "again: mov.u32 t, %clock; sub.u32 n, n, 1; setp.ne.u32 more, n, 0; @more bra again; ret; }";

static void read_batch(int file) {
    static char batch[BATCH_BYTES];
    nvtxRangePushA("read batch");
    CHECK(pread(file, batch, BATCH_BYTES, 0) == BATCH_BYTES);
    nvtxRangePop();
}

int main(int argc, char **argv) {
    int prefetches = argc > 1 && !strcmp(argv[1], "--prefetch"),
        file = open("batches.bin", O_RDWR | O_CREAT | O_EXCL, 0600);
    CHECK(file >= 0 && ftruncate(file, BATCH_BYTES) == 0);
    CUcontext context;
    CUmodule module;
    CUfunction train;
    CU(cuInit(0));
    CU(cuDevicePrimaryCtxRetain(&context, 0));
    CU(cuCtxSetCurrent(context));
    CU(cuModuleLoadData(&module, TRAIN));
    CU(cuModuleGetFunction(&train, module, "train"));

    read_batch(file);
    for (int step = 0; step < STEPS; step++) {
        nvtxRangePushA("step");
        CU(cuLaunchKernel(train, BLOCKS, 1, 1, 256, 1, 1, 0, NULL, NULL, NULL));
        if (prefetches) read_batch(file);
        CU(cuCtxSynchronize());
        if (!prefetches) read_batch(file);
        nvtxRangePop();
    }
    return unlink("batches.bin");
}
