// pairs BATCHES COUNT: the same named range, for the tracer that the build has chosen. See turns.h.
#include "../guests/turns.h"

#if defined FOR_lttng
#define LTTNG_UST_TRACEPOINT_CREATE_PROBES
#define LTTNG_UST_TRACEPOINT_DEFINE
#include "lttng_events.h"
static inline void pair() {
    lttng_ust_tracepoint(bench, begin, NAME);
    lttng_ust_tracepoint(bench, end);
}
#elif defined FOR_uftrace
// The only function that is instrumented.
extern "C" __attribute__((noinline)) void pair() { asm volatile(""); }
#elif defined FOR_tracy
#include <tracy/Tracy.hpp>
static inline void pair() { ZoneScopedN(NAME); }
#else
#include <nvtx3/nvToolsExt.h>
static inline void pair() { nvtxRangePushA(NAME), nvtxRangePop(); }
#endif

int main(int, char **argv) {
    long batches = atol(argv[1]), count = atol(argv[2]);
#ifdef FOR_tracy
    while (!TracyIsConnected) {
    }
#endif
    floor_start();
    TURNS(batches, count, , pair(), )
}
