// What /proc says about a process.
#pragma once
#include <time.h>

#include "../../tests/guests/collector.h"
#include "../../tests/guests/guest.h"

static inline double peak_megabytes(pid_t pid) {
    char line[256];
    sprintf(line, "/proc/%d/status", pid);
    long kilobytes = 0;
    for (FILE *status = fopen(line, "r"); fgets(line, sizeof line, status);) sscanf(line, "VmHWM: %ld", &kilobytes);
    return kilobytes * 1024e-6;
}

static inline double cpu_seconds(pid_t pid) {
    clockid_t clock;
    struct timespec time;
    REQUIRE(clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &time) == 0);
    return time.tv_sec + time.tv_nsec * 1e-9;
}
