// What the guests with planted faults share. Times are in microseconds.
#pragma once
#include <time.h>

#include "guest.h"

enum { MILLI = 1000, FAULT = 15 * MILLI, FILE_BYTES = 8 << 20 };

static inline long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC_RAW, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static inline void spin(long microseconds) {
    for (long end = now() + microseconds * 1000; now() < end;) continue;
}

#define IN_RANGE(name, action) (nvtxRangePushA(name), action, nvtxRangePop())

static inline void read_shard(void) {
    static char buffer[FILE_BYTES];
    static int file;
    if (!file) REQUIRE((file = open("shard.bin", O_RDWR | O_CREAT, 0600)) > 0 && ftruncate(file, FILE_BYTES) == 0);
    for (long end = now() + FAULT * 1000; now() < end;) REQUIRE(pread(file, buffer, FILE_BYTES, 0) == FILE_BYTES);
}
