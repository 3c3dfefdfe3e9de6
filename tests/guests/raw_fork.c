// Two forks that run no fork handlers, with all sides recording at once.
#include <sched.h>
#include <signal.h>

#include "guest.h"

static int record(void *name) { return ranges(name, 100000), 0; }

int main(void) {
    static char stack[1 << 20] __attribute__((aligned(16)));
    ranges("before", 1);
    pid_t cloned = clone(record, stack + sizeof stack, SIGCHLD, "cloned");
    pid_t child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    record(child ? "parent" : "child");
    if (child) reap(child), reap(cloned);
}
