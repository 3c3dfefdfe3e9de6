/* Lets a program start, stop, dump and flush its own trace. C99 or C++, and nothing to link but, before glibc 2.34,
 * -ldl. When the program runs without libtrace.so, each function does nothing and returns CUTRACE_ABSENT.
 *
 * Any thread may call them, but not from a signal handler. Each waits for the collector.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0
 */
#ifndef CUTRACE_H
#define CUTRACE_H

#include <dlfcn.h>
#include <string.h>

enum {
    CUTRACE_OK = 0,
    /* The program is not being traced. */
    CUTRACE_ABSENT = 1,
    /* It makes no sense now, or the file cannot be written. cutrace says why on stderr. */
    CUTRACE_REFUSED = 2,
    /* The collector is stopped or dead. */
    CUTRACE_NO_ANSWER = 3
};

static inline int cutrace_call_(const char *symbol, const char *name) {
    /* RTLD_DEFAULT, which dlfcn.h shows only under _GNU_SOURCE. */
    void *found = dlsym((void *)0, symbol);
    int (*function)(const char *);
    if (!found) {
        dlerror();
        return CUTRACE_ABSENT;
    }
    memcpy(&function, &found, sizeof function);
    return function(name);
}

/* Begins a capture of the whole process tree, into NAME.cutrace. With NULL, the name is that of -o. A relative one
 * starts from the directory in which the session began. */
static inline int cutrace_start(const char *name) { return cutrace_call_("cutrace_start", name); }

/* Ends the capture, and returns when its file is whole. */
static inline int cutrace_stop(void) { return cutrace_call_("cutrace_stop", (const char *)0); }

/* Writes what the flight recorder holds to NAME.cutrace, or with NULL, to the next numbered file. */
static inline int cutrace_dump(const char *name) { return cutrace_call_("cutrace_dump", name); }

/* Returns when every thread's events, and the GPU work that has finished, are in the file. The capture goes on. */
static inline int cutrace_flush(void) { return cutrace_call_("cutrace_flush", (const char *)0); }

#endif
