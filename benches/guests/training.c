// training EVENTS: steps of 100 events. 50 are ranges, 10 OS calls, 20 CUDA calls, and 20 work on the simulated GPU.
#include "../../tests/guests/cuda_guest.h"

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    use_device(0);
    CUfunction kernels[20];
    char names[300][32];
    for (int i = 0; i < 300; i++) sprintf(names[i], "layer %c%c", 'a' + i / 26, 'a' + i % 26);
    for (int i = 0; i < 20; i++) kernels[i] = kernel_named(names[i]);
    int file = open("/dev/zero", O_RDONLY);
    for (long step = 0; step < atol(argv[1]) / 100; step++) {
        nvtxRangePushA("step");
        for (int i = 0; i < 10; i++) REQUIRE(read(file, &(char){0}, 1) == 1);
        for (int i = 0; i < 49; i++) {
            nvtxRangePushA(names[rand() % 300]);
            if (i < 20) launch(kernels[i], 1, NULL);
            nvtxRangePop();
        }
        nvtxRangePop();
    }
    CU(cuCtxSynchronize());
}
