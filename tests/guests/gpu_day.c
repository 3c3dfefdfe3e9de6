// Works for a moment in each of 24 hours, by putting forward the clocks that the tracer and the simulated GPU read.
// With an argument, it instead sets the time of day back a year between two bursts.
#include <dlfcn.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <time.h>

#include "cuda_guest.h"

static atomic_long skipped_seconds, stepped_seconds;
static int (*real_clock)(clockid_t, struct timespec *);

int clock_gettime(clockid_t clock, struct timespec *time) {
    int result = real_clock ? real_clock(clock, time) : syscall(SYS_clock_gettime, clock, time);
    time->tv_sec += skipped_seconds + (clock == CLOCK_REALTIME ? stepped_seconds : 0);
    return result;
}

static void burst(CUfunction kernel) {
    for (int i = 0; i < 20; i++) {
        launch(kernel, 50, NULL);
        if (i % 5 == 4) usleep(2000);
    }
    CU(cuCtxSynchronize());
}

int main(int argc, char **argv) {
    real_clock = dlsym(RTLD_NEXT, "clock_gettime");
    use_device(0);
    CUfunction kernel = kernel_named("hourly");
    for (int hour = 0; hour < (argc > 1 ? 2 : 24); hour++) {
        burst(kernel);
        // Some work is read only an hour later, as in a process that was suspended.
        if (hour % 6 != 5) CU(cuProfilerStop());
        if (argc > 1)
            stepped_seconds -= 365 * 86400;
        else
            skipped_seconds += 3600;
    }
}
