// A plugin whose constructor, under the loader's lock, starts CUDA just after another thread has.
#include "cuda_guest.h"

static void *start(void *unused) {
    CU(cuInit(0));
    return NULL;
}

__attribute__((constructor)) static void construct(void) {
    pthread_t other;
    pthread_create(&other, NULL, start, NULL);
    usleep(200000);
    CU(cuInit(0));
}
