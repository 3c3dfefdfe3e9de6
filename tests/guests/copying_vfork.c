// A library that does what qemu and valgrind do: a vfork child gets a copy of the memory, and its parent runs on.
#include <dlfcn.h>
#include <sched.h>
#include <signal.h>

#include "guest.h"

// These go to libc directly, so that no hook sees the copy being made.
#define REAL(name) ((typeof(name) *)dlsym(RTLD_NEXT, #name))

pid_t vfork(void) { return REAL(syscall)(SYS_clone, SIGCHLD, 0, 0, 0, 0); }

int clone(int (*start)(void *), void *stack, int flags, void *argument, ...) {
    return REAL(clone)(start, stack, flags & ~(CLONE_VM | CLONE_VFORK), argument);
}
