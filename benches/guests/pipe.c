// pipe COUNT: two processes on one CPU pass a byte there and back. Prints the seconds that this took.
// On two CPUs, waking the idle one would take most of the time, and hide what tracing adds.
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "turns.h"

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
    long start = now();
    for (long left = atol(argv[1]); left > 0; left--)
        if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1) return 1;
    printf("%f\n", (now() - start) * 1e-9);
    // Only then does the child's CPU time count as ours.
    close(there[1]);
    return wait(NULL) < 0;
}
