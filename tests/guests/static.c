// static [COMMAND...]: linked statically, it has no loader to preload anything. It runs the command as its child.
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc > 1 && fork() == 0) execv(argv[1], argv + 1), _exit(1);
    wait(NULL);
    puts("ran");
}
