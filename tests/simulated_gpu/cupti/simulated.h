// A stand-in for libcupti, on the simulated driver. Its flushes, ids and callbacks behave as CUPTI 13.0 was seen to.
//
//   SIM_CUPTI_VERSION    the API version (that of the headers). Before 17 it has no timestamp callback, and here
//                        reports the first device's own clock, which is harder on a tracer than the real one
//   SIM_CUPTI_FIRST_ID   the first correlation id (1)
//   SIM_CUPTI_DROP       every so many records are dropped, and counted (0 for none)
//   SIM_CUPTI_UNTIMED    every so many have no timestamps (0 for none)
//   SIM_CUPTI_EARLY      nanoseconds by which all its times are too early (0)
//   SIM_REAL_CUPTI       the path of a real libcupti, whose cuptiActivityGetNextRecord then walks the buffers
#pragma once
#include <cupti.h>

#include "../tools.h"

#define FAIL_IF_PLANNED()                                                                                              \
    if (int error = sim::planned_failure(__func__)) return (CUptiResult)error

namespace simulated {

unsigned version();
// That of the call in progress on this thread.
uint32_t correlation();
void record_work(const sim::Work &, const sim::Run &);
void record_graph(const sim::Run &);

} // namespace simulated
