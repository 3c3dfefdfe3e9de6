// One link of a chain: it adds its own digit to what the next `fdatasync` and `chained` return, and records a range.
#include <dlfcn.h>

#include "../guest.h"

int chained(void) {
    int (*next)(void) = dlsym(RTLD_NEXT, "chained");
    REQUIRE((next == NULL) == (dlerror() != NULL));
    return 10 * (next ? next() : 0) + DIGIT;
}

int fdatasync(int descriptor) { return 10 * ((int (*)(int))dlsym(RTLD_NEXT, "fdatasync"))(descriptor)-DIGIT; }
void record(void) { ranges("plugin", DIGIT); }
