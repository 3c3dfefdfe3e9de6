// pipe COUNT: two processes on one CPU pass a byte there and back. Prints the time before and after.
// On two CPUs, waking the idle one would take most of the time, and hide what tracing adds.
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static void print_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    printf("%ld.%09ld\n", now.tv_sec, now.tv_nsec);
}

int main(int argc, char **argv) {
    int there[2], back[2];
    char byte = 0;
    cpu_set_t cpus = {0};
    CPU_SET(sched_getcpu(), &cpus);
    if (argc != 2 || sched_setaffinity(0, sizeof cpus, &cpus) || pipe(there) || pipe(back)) return 1;
    if (!fork()) {
        close(there[1]);
        while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1) continue;
        return 0;
    }
    print_time();
    for (long left = atol(argv[1]); left > 0; left--)
        if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1) return 1;
    print_time();
}
