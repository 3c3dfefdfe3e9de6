// For a guest whose first argument names one of its functions.
#pragma once
#include "guest.h"

static const char *argument __attribute__((unused));

#define SCENE(name)                                                                                                    \
    if (!strcmp(argv[1], #name)) return argument = argv[2], name(), 0

// Until the thread is asleep in the kernel, which for these guests means inside its last call.
static inline void wait_until_asleep(volatile pid_t *tid) {
    while (!*tid) usleep(1000);
    char path[64], state = 0;
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", *tid);
    while (state != 'S') {
        FILE *stat = fopen(path, "r");
        REQUIRE(stat && fscanf(stat, "%*d (%*[^)]) %c", &state) == 1);
        fclose(stat);
    }
}
