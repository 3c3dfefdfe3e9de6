// A fork that runs no fork handlers, with both sides recording at once.
#include <signal.h>
#include <sys/syscall.h>

#include "guest.h"

int main(void) {
    ranges("before", 1);
    pid_t child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    ranges(child ? "parent" : "child", 100000);
    if (child) reap(child);
}
