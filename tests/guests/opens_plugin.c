// Starts CUDA's hooks without starting CUDA, and opens the library that it is given.
#include <dlfcn.h>

#include "cuda_guest.h"

int main(int argc, char **argv) {
    REQUIRE(cuCtxSynchronize() != CUDA_SUCCESS);
    REQUIRE(dlopen(argv[1], RTLD_NOW));
    usleep(200000);
}
