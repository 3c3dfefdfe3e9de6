// A node of a robot. It works until it is interrupted, and prints how many ranges it recorded.
#include <signal.h>

#include "../guest.h"

static volatile sig_atomic_t is_interrupted;

int main(int, char **argv) {
    signal(SIGINT, [](int) { is_interrupted = 1; });
    long count = 0;
    for (; !is_interrupted; usleep(1000)) {
        ranges(argv[1], 1);
        if (++count == 1) puts("up"), fflush(stdout);
    }
    printf("%s %ld\n", argv[1], count);
}
