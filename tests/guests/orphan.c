// orphan HOW PROGRAM: exits at once, and leaves behind a child that runs PROGRAM.
#include <spawn.h>

#include "guest.h"

int main(int argc, char **argv) {
    REQUIRE(argc == 3);
    char *arguments[] = {argv[2], "orphan", "3", NULL}, command[4096];
    snprintf(command, sizeof command, "%s orphan 3", argv[2]);
    if (!strcmp(argv[1], "spawn")) REQUIRE(posix_spawn(NULL, argv[2], NULL, NULL, arguments, environ) == 0);
    if (!strcmp(argv[1], "popen")) REQUIRE(popen(command, "w"));
    if (!strcmp(argv[1], "daemon") && daemon(1, 0) == 0) execv(argv[2], arguments);
    if (!strcmp(argv[1], "fork") && fork() == 0) execv(argv[2], arguments);
    if (!strcmp(argv[1], "vfork") && vfork() == 0) execv(argv[2], arguments), _exit(1);
}
