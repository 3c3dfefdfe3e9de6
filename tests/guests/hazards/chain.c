// Calls through three libraries that chain by RTLD_NEXT, from eight threads; or records in each plugin that it is
// given.
#include <dlfcn.h>

#include "../guest.h"

int chained(void);

static void *call(void *unused) {
    for (int i = 0; i < 500; i++) REQUIRE(chained() == 321 && fdatasync(-1) == -1321);
    return NULL;
}

int main(int argc, char **argv) {
    if (argc == 1) on_threads(8, call, NULL);
    for (int i = 1; i < argc; i++) ((void (*)(void))dlsym(dlopen(argv[i], RTLD_NOW | RTLD_LOCAL), "record"))();
}
