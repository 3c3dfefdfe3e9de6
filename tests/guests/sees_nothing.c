// Prints what a program can see of its own threads, descriptors, children and signals.
#include <dirent.h>
#include <signal.h>

#include "guest.h"

static int entries(const char *path) {
    int count = 0;
    for (DIR *directory = opendir(path); readdir(directory);) count++;
    return count;
}

int main(void) {
    ranges("work", 10000);
    printf("%d threads, %d descriptors, ", entries("/proc/self/task"), entries("/proc/self/fd"));
    printf("wait gives %d\n", waitpid(-1, NULL, WNOHANG | __WALL));
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    for (int signal = 1; signal < 32; signal++) {
        struct sigaction action;
        sigaction(signal, NULL, &action);
        printf("%d%d ", sigismember(&blocked, signal), action.sa_handler == SIG_DFL);
    }
}
