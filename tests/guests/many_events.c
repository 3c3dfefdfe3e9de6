// 500,000 ranges and 1.6 million OS calls, from four threads in each of two processes.
#include <poll.h>

#include "guest.h"

static void *work(void *unused) {
    for (int i = 0; i < 12500; i++) {
        nvtxRangePushA("outer");
        ranges("inner", 4);
        for (int call = 0; call < 8; call++) {
            poll(NULL, 0, 0);
            fsync(-1);
        }
        nvtxRangePop();
    }
    return unused;
}

int main(void) {
    nvtxInitialize(NULL); // Threads that race to start NVTX call sched_yield.
    pid_t child = fork();
    on_threads(4, work, NULL);
    if (child) reap(child);
}
