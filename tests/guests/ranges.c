// ranges NAME COUNT [exit|kill]: closed ranges inside one that stays open, then that ending.
#include <signal.h>

#include "guest.h"

int main(int argc, char **argv) {
    if (argc > 3) nvtxRangePushA("left open");
    ranges(argv[1], atol(argv[2]));
    if (argc <= 3) return 0;
    if (!strcmp(argv[3], "kill")) raise(SIGKILL);
    exit(7);
}
