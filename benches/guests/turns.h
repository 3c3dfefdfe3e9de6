// Times the floor, some work without its hook, and the work with it, in turns.
#pragma once
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#ifdef __cplusplus
extern "C" {
#endif
void floor_start(void);
void floor_pair(const char *name);
#ifdef __cplusplus
}
#endif

#define NAME "a name, 16 bytes"

static inline long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

// Prints the nanoseconds that `work` took, on average.
#define BATCH(count, work)                                                                                             \
    do {                                                                                                               \
        long start = now();                                                                                            \
        for (long i = 0; i < (count); i++) {                                                                           \
            work;                                                                                                      \
        }                                                                                                              \
        printf("%.3f ", (double)(now() - start) / (count));                                                            \
    } while (0)

// `rest` is not timed.
#define TURNS(batches, count, bare, hooked, rest)                                                                      \
    for (long batch = 0; batch < (batches); batch++) {                                                                 \
        BATCH(count, floor_pair(NAME));                                                                                \
        BATCH(count, bare);                                                                                            \
        rest;                                                                                                          \
        BATCH(count, hooked);                                                                                          \
        rest;                                                                                                          \
    }
