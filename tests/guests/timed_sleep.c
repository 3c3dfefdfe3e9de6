// Prints its own bounds, in nanoseconds, on the length of a range: measured inside it, and around it.
#include <time.h>

#include "guest.h"

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC_RAW, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

int main(void) {
    ranges("warm-up", 1);
    long before = now();
    nvtxRangePushA("sleep");
    long first = now();
    usleep(400000);
    long last = now();
    nvtxRangePop();
    printf("%ld %ld", last - first, now() - before);
}
