// growth WHAT COUNT: records that many of something, then prints its own peak memory and its collector's, in MB.
#include "usage.h"

static void *one_range(void *name) { return ranges(name, 1), NULL; }

int main(int argc, char **argv) {
    REQUIRE(argc == 3);
    long count = atol(argv[2]);
    char name[32];
    for (long i = 0; i < count; i++) {
        if (!strcmp(argv[1], "ranges")) ranges("range", 1);
        if (!strcmp(argv[1], "names")) sprintf(name, "request %ld", i), ranges(name, 1);
        if (!strcmp(argv[1], "nesting")) nvtxRangePushA("level");
        if (!strcmp(argv[1], "threads")) on_threads(1, one_range, "thread");
        if (!strcmp(argv[1], "processes")) {
            pid_t child = fork();
            if (!child) one_range("child"), _exit(0);
            reap(child);
        }
    }
    while (!strcmp(argv[1], "nesting") && count--) nvtxRangePop();
    usleep(PAUSE_MICROSECONDS);
    printf("%f %f", peak_megabytes(getpid()), peak_megabytes(find_collector()));
}
