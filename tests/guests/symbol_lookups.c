// What dlsym answers, with no CUDA driver loaded.
#include <dlfcn.h>

#include "guest.h"

int main(void) {
    void *handles[] = {RTLD_DEFAULT, RTLD_NEXT, dlopen(NULL, RTLD_NOW), dlopen("libm.so.6", RTLD_NOW)};
    const char *names[] = {"cuInit", "cuGetProcAddress_v2", "read", "cos", "dlsym", "nothing"};
    for (int handle = 0; handle < 4; handle++)
        for (int name = 0; name < 6; name++) {
            int found = dlsym(handles[handle], names[name]) != NULL;
            printf("%d %s: %d %d\n", handle, names[name], found, dlerror() != NULL);
        }
    // A hook's first call must not disturb an error that is waiting to be read.
    REQUIRE(!dlopen("libnothing.so", RTLD_NOW) && fdatasync(-1) == -1 && dlerror());
}
