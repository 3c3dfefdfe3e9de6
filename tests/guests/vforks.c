// vforks PROGRAM: starts PROGRAM from a child that borrows this memory, in three ways, and records in the meantime.
#include <sched.h>
#include <signal.h>

#include "guest.h"

static char *program;

static int become(void *name) {
    // The parent, if it runs, records first.
    usleep(20000);
    execl("/no/such/program", "x", NULL);
    execl("/", "x", NULL);
    execl(program, program, name, "1", NULL);
    _exit(1);
}

static void outlast(pid_t child) {
    ranges("meanwhile", 100);
    reap(child);
    // Longer than the collector sleeps, so that it reads whatever the child has left in this thread's ring.
    usleep(150000);
}

int main(int argc, char **argv) {
    static char stack[1 << 20] __attribute__((aligned(16)));
    REQUIRE(argc == 2);
    program = argv[1];
    nvtxRangePushA("parent");

    pid_t child = vfork();
    if (child == 0) become("vfork");
    outlast(child);

    outlast(clone(become, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, "clone"));

    if ((child = vfork()) == 0) {
        pid_t grandchild = fork();
        if (grandchild == 0) ranges("forked", 1), become("grandchild");
        reap(grandchild);
        _exit(0);
    }
    outlast(child);

    if ((child = vfork()) == 0) execl("/", "x", NULL), _exit(0);
    outlast(child);
    nvtxRangePop();
}
