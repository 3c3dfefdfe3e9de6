// Launches one kernel and waits for it, then becomes the program that its arguments name.
#include "cuda_guest.h"

int main(int argc, char **argv) {
    use_device(0);
    launch(kernel_named("once"), 10, NULL);
    CU(cuCtxSynchronize());
    if (argc > 1) execvp(argv[1], argv + 1);
}
