// pairs BATCHES PAIRS: takes turns between the floor and NVTX, and prints the nanoseconds of each batch of both.
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

void floor_start(void);
void floor_pair(const char *name);

static const char NAME[] = "a name, 16 bytes";

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    long batches = atol(argv[1]), pairs = atol(argv[2]);
    floor_start();
    for (long batch = 0; batch < batches; batch++) {
        long start = now();
        for (long i = 0; i < pairs; i++) floor_pair(NAME);
        long middle = now();
        for (long i = 0; i < pairs; i++) {
            nvtxRangePushA(NAME);
            nvtxRangePop();
        }
        printf("%ld %ld\n", middle - start, now() - middle);
    }
    return 0;
}
