// Leaves hooked calls without returning: by siglongjmp, by cancellation, and by exiting while one blocks.
#include <setjmp.h>
#include <signal.h>

#include "guest.h"

static sigjmp_buf escape;
static int never_ready[2];

struct Announcer {
    ~Announcer() { puts("destructor ran"); }
};

static void *be_cancelled(void *) {
    Announcer announcer;
    char byte;
    pthread_cancel(pthread_self());
    return (void *)read(never_ready[0], &byte, 1);
}

// The signal is delivered only once sigsuspend unblocks it, which is inside the hook.
static void suspend_into(void (*handler)(int)) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    signal(SIGUSR1, handler);
    sigprocmask(SIG_BLOCK, &signals, nullptr);
    raise(SIGUSR1);
    sigemptyset(&signals);
    sigsuspend(&signals);
}

int main() {
    REQUIRE(pipe(never_ready) == 0);
    for (volatile int i = 0; i < 20; i = i + 1)
        if (!sigsetjmp(escape, 1)) suspend_into([](int) { siglongjmp(escape, 1); });
    on_threads(1, be_cancelled, nullptr);
    suspend_into([](int) {
        usleep(1000);
        exit(0);
    });
}
