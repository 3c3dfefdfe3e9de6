// Starts a child in every way, most with an empty environment. Each child records one range, named for its way.
#include <spawn.h>

#include "guest.h"

#define IN_CHILD(how, statement)                                                                                       \
    do {                                                                                                               \
        pid_t child = how;                                                                                             \
        if (child == 0) {                                                                                              \
            statement;                                                                                                 \
            _exit(0);                                                                                                  \
        }                                                                                                              \
        reap(child);                                                                                                   \
    } while (0)
#define ARGUMENTS(name) ((char *[]){program, name, "1", NULL})

int main(int argc, char **argv) {
    REQUIRE(argc == 2);
    char *volatile program = argv[1];
    char *empty[] = {NULL}, command[4096];
    nvtxRangePushA("parent");

    IN_CHILD(fork(), REQUIRE(nvtxRangePop() < 1); ranges("fork", 1));
    IN_CHILD(fork(), execve(program, ARGUMENTS("execve"), empty));
    IN_CHILD(fork(), execvpe(program, ARGUMENTS("execvpe"), empty));
    IN_CHILD(fork(), fexecve(open(program, O_RDONLY), ARGUMENTS("fexecve"), empty));
    IN_CHILD(fork(), execle(program, program, "execle", "1", NULL, empty));
    IN_CHILD(fork(), clearenv(); execv(program, ARGUMENTS("execv")));
    IN_CHILD(fork(), clearenv(); execvp(program, ARGUMENTS("execvp")));
    IN_CHILD(fork(), clearenv(); execlp(program, program, "execlp", "1", NULL));
    // Enough arguments that some come on the stack.
    IN_CHILD(fork(), clearenv();
             execl("/bin/sh", "sh", "-c", "exec $0 $7 $8", program, "a", "b", "c", "d", "e", "f", "execl", "1", NULL));
    IN_CHILD(vfork(), usleep(1000); execve(program, ARGUMENTS("vfork"), empty));
    REQUIRE(execl("/no/such/program", "x", NULL) == -1 && errno == ENOENT);

    pid_t child;
    REQUIRE(posix_spawn(&child, program, NULL, NULL, ARGUMENTS("posix_spawn"), empty) == 0);
    reap(child);
    REQUIRE(posix_spawnp(NULL, program, NULL, NULL, ARGUMENTS("posix_spawnp"), empty) == 0 && wait(NULL) > 0);
    snprintf(command, sizeof command, "exec %s system 1", program);
    REQUIRE(system(command) == 0);
    snprintf(command, sizeof command, "exec %s popen 1", program);
    REQUIRE(pclose(popen(command, "r")) == 0);

    nvtxRangePop();
    REQUIRE(wait(NULL) == -1 && errno == ECHILD);
}
