// footprint SCENE: prints one or two figures about itself or its collector.
#include <spawn.h>

#include "turns.h"
#include "usage.h"

enum { THREADS = 256, BUSY_THREADS = 48 };

// Mostly asleep, as a server's workers are.
static void *be_quiet(void *unused) {
    for (int i = 0; i < 30; i++) ranges("request", 3), usleep(100000);
    return unused;
}

static void *be_busy(void *unused) { return ranges(NAME, 400000), unused; }

int main(int argc, char **argv) {
    const char *scene = argc > 1 ? argv[1] : "";
    if (!strcmp(scene, "clock")) {
        printf("%ld ", now());
        ranges(NAME, atol(argv[2]));
        printf("%ld", now());
    } else if (!strcmp(scene, "spawn")) {
        pid_t child;
        BATCH(200, REQUIRE(posix_spawn(&child, argv[0], NULL, NULL, (char *[]){argv[0], NULL}, environ) == 0);
              reap(child));
    } else if (!strcmp(scene, "threads")) {
        on_threads(THREADS, be_quiet, NULL);
        printf("%f", peak_megabytes(getpid()));
    } else if (!strcmp(scene, "busy")) {
        on_threads(BUSY_THREADS, be_busy, NULL);
    } else if (!strcmp(scene, "idle")) {
        pid_t collector = find_collector();
        sleep(1);
        double before = cpu_seconds(collector);
        sleep(10);
        printf("%f", (cpu_seconds(collector) - before) / 10);
    } else if (!strcmp(scene, "long")) {
        char name[32];
        for (long i = 0; i < atol(argv[2]); i++) sprintf(name, "request %ld", i), ranges(name, 1), ranges(NAME, 9);
        printf("%f", peak_megabytes(find_collector()));
    }
}
