// computes COUNT [on]: waits until so many copies have started in its directory, and then computes for 30 ms of CPU
// time. With `on` it goes on, with pauses, until the file `started` is removed.
#include <sys/stat.h>
#include <time.h>

#include "guest.h"

static volatile long sink;

__attribute__((noinline)) static void compute(void) {
    for (clock_t end = clock() + 30 * CLOCKS_PER_SEC / 1000; clock() < end;)
        for (int i = 0; i < 100000; i++) sink += i;
}

int main(int argc, char **argv) {
    int started = open("started", O_WRONLY | O_CREAT | O_APPEND, 0600);
    REQUIRE(argc >= 2 && write(started, "x", 1) == 1);
    struct stat about;
    while (fstat(started, &about) == 0 && about.st_size < atoi(argv[1])) usleep(5000);
    compute();
    while (argc > 2 && usleep(200000) == 0 && access("started", F_OK) == 0) compute();
}
