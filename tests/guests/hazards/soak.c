// Records from threads and forks until it is killed. Each keeps its own count of finished ranges in the file `counts`.
#include <stdatomic.h>
#include <sys/mman.h>

#include "../guest.h"

enum { SLOTS = 4096 };

// The first is the number of slots that are taken.
static atomic_long *counts;

static void record(long limit) {
    long slot = ++counts[0];
    char name[16];
    sprintf(name, "%ld", slot);
    for (long done = 1; slot < SLOTS && done != limit; done++) {
        ranges(name, 1);
        counts[slot] = done;
        if (done % 1000 == 0) usleep(500);
    }
}

static void *for_ever(void *unused) { return record(0), NULL; }
static void *briefly(void *unused) { return record(300), NULL; }

int main(void) {
    counts = mmap(NULL, SLOTS * sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED, open("counts", O_RDWR), 0);
    nvtxInitialize(NULL);
    pthread_t thread;
    for (int i = 0; i < 2; i++) pthread_create(&thread, NULL, for_ever, NULL);
    for (int round = 0;; round++) {
        pid_t child = fork();
        if (!child) record(round == 1 ? 0 : 200), _exit(0);
        on_threads(1, briefly, NULL);
        if (round != 1) reap(child);
    }
}
