// Prints a line for each SIGUSR1, until SIGTERM.
#include <signal.h>

#include "guest.h"

int main(void) {
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGUSR1);
    sigaddset(&awaited, SIGTERM);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    setlinebuf(stdout);
    puts("ready");
    while (sigwaitinfo(&awaited, NULL) == SIGUSR1) puts("got one");
    puts("ended");
}
