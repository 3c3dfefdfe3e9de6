// A library that holds the loader's lock until a signal comes.
#include <signal.h>

#include "guest.h"

__attribute__((constructor)) static void wait_for_signal(void) {
    sigset_t all, before;
    sigfillset(&all);
    REQUIRE(sigprocmask(SIG_BLOCK, &all, &before) == 0 && write(1, "ready\n", 6) == 6);
    sigsuspend(&before);
}
