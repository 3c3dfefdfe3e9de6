// A library that records from its constructor, which runs before the tracer's.
#include "guest.h"

__attribute__((constructor)) static void early(void) {
    ranges("early", 1);
    usleep(1000);
}
