#pragma once
#include <cstdio>
#include <cstdlib>

#define CHECK(call)                                                                                                    \
    do {                                                                                                               \
        if (int error = (call)) {                                                                                      \
            fprintf(stderr, "line %d: %s failed with %d\n", __LINE__, #call, error);                                   \
            exit(1);                                                                                                   \
        }                                                                                                              \
    } while (0)

// Lasts for this long by the device's own timer.
__global__ void spin(long nanos) {
    long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - start < nanos);
}
