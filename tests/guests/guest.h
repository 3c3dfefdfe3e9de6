// What most guests need.
#pragma once
#include <errno.h>
#include <fcntl.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#if !__GLIBC_PREREQ(2, 30)
#define gettid() ((pid_t)syscall(SYS_gettid))
#endif

#define REQUIRE(condition)                                                                                             \
    do {                                                                                                               \
        if (!(condition)) {                                                                                            \
            fprintf(stderr, "%s:%d: %s (errno %d)\n", __FILE__, __LINE__, #condition, errno);                          \
            _exit(99);                                                                                                 \
        }                                                                                                              \
    } while (0)

static inline void ranges(const char *name, long count) {
    for (long i = 0; i < count; i++) {
        nvtxRangePushA(name);
        nvtxRangePop();
    }
}

// Runs `work` on `count` threads at once, and waits for them.
static inline void on_threads(int count, void *(*work)(void *), void *argument) {
    pthread_t threads[count];
    for (int i = 0; i < count; i++) REQUIRE(pthread_create(&threads[i], NULL, work, argument) == 0);
    for (int i = 0; i < count; i++) REQUIRE(pthread_join(threads[i], NULL) == 0);
}

static inline void reap(pid_t child) {
    int status;
    REQUIRE(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}
