// A libcuda.so.1 that forwards to a second library, as under WSL2.
#include <dlfcn.h>
#include <stdlib.h>

int cuInit(unsigned flags) {
    return ((int (*)(unsigned))dlsym(dlopen(getenv("BEHIND_SHIM"), RTLD_NOW), "cuInit"))(flags);
}
