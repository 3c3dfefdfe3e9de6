// A program to attach to. It spins, and at each SIGUSR1 prints the longest that it has been held up since the last, in
// milliseconds, and then the least nanoseconds that a mutex, an NVTX pair and a short read took.
#include <fcntl.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "turns.h"

static volatile sig_atomic_t is_asked = 1;

static void ask(int signal) { is_asked = 1; }

#define BEST(work)                                                                                                     \
    do {                                                                                                               \
        long best = 1L << 60;                                                                                          \
        for (int batch = 0; batch < 20; batch++) {                                                                     \
            long start = now();                                                                                        \
            for (int i = 0; i < 5000; i++) work;                                                                       \
            long took = now() - start;                                                                                 \
            if (took < best) best = took;                                                                              \
        }                                                                                                              \
        printf(" %.3f", best / 5000.0);                                                                                \
    } while (0)

int main(void) {
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    int zeros = open("/dev/zero", O_RDONLY), byte;
    signal(SIGUSR1, ask);
    for (;;) {
        long longest = 0;
        for (long last = now(), next; !is_asked; last = next)
            if ((next = now()) - last > longest) longest = next - last;
        is_asked = 0;
        printf("%.3f", longest / 1e6);
        BEST((pthread_mutex_lock(&lock), pthread_mutex_unlock(&lock)));
        BEST((nvtxRangePushA(NAME), nvtxRangePop()));
        BEST(byte += read(zeros, &byte, 1));
        puts("");
        fflush(stdout);
    }
}
