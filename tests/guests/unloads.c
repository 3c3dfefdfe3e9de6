// As a plugin, sleeps in a function called SLEEPER. As a program, runs and unloads each plugin in turn.
#include <dlfcn.h>

#include "guest.h"

#ifdef SLEEPER
__attribute__((noinline)) int SLEEPER(void) { return usleep(1500) + 1; }
int work(void) { return SLEEPER() + 1; }
#else
int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        void *plugin = dlopen(argv[i], RTLD_NOW);
        REQUIRE(((int (*)(void))dlsym(plugin, "work"))() == 2 && dlclose(plugin) == 0);
    }
}
#endif
