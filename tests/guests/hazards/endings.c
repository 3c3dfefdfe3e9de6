// Ways for a program, or its collector, to end.
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "../collector.h"
#include "../scenes.h"

static volatile pid_t blocked[2];

static void *block(void *unused) {
    int never_ready[2];
    REQUIRE(pipe(never_ready) == 0);
    blocked[0] = gettid();
    return (void *)read(never_ready[0], never_ready, 1);
}

// After 1,000 ranges, with one range open and another thread in a call.
static void end_by(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, block, NULL);
    wait_until_asleep(&blocked[0]);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    nvtxRangePushA("left open");
    ranges("done", 1000);
#define WAY(name, statement)                                                                                           \
    if (!strcmp(argument, name)) statement
    WAY("exit", exit(7));
    WAY("_exit", _exit(7));
    WAY("_Exit", _Exit(7));
    WAY("quick_exit", quick_exit(7));
    WAY("exit_group", syscall(SYS_exit_group, 7));
    WAY("exec", execlp("sh", "sh", "-c", "exit 7", NULL));
    WAY("abort", abort());
    WAY("segv", *(volatile int *)8 = 0);
    WAY("kill", raise(SIGKILL));
    WAY("kill_group", kill(0, SIGKILL));
}

// As Slurm and systemd do it. The program goes on to save its work.
static void terminate_all(void) {
    signal(SIGTERM, SIG_IGN);
    ranges("before", 1000);
    kill(find_collector(), SIGTERM);
    kill(0, SIGTERM);
    usleep(100000);
    ranges("after", 1000);
}

// Records many times what a ring holds after its collector has been sent the signal.
static void signal_collector(void) {
    pid_t collector = find_collector();
    ranges("before", 1000);
    while (system("\"$CUTRACE\" stats -q report1.cutrace 2>&1 | grep -q :before")) usleep(10000);
    kill(collector, atoi(argument));
    ranges("after", 5000000);
    kill(collector, SIGKILL);
    puts("finished");
}

// The file cannot grow past this size, as on a full disk.
static void fill_disk(void) {
    REQUIRE(prlimit(find_collector(), RLIMIT_FSIZE, &(struct rlimit){400000, 400000}, NULL) == 0);
    char name[16];
    for (int i = 0; i < 1000000; i++) sprintf(name, "%d", i % 1000 * 7919), ranges(name, 1);
    puts("finished");
}

static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t both_hold;

static void *take_both(void *which) {
    long first = (long)which;
    pthread_setname_np(pthread_self(), first ? "saver" : "loader");
    nvtxRangePushA("step");
    pthread_mutex_lock(&locks[first]);
    pthread_barrier_wait(&both_hold);
    nvtxRangePushA(first ? "save" : "load");
    blocked[first] = gettid();
    pthread_mutex_lock(&locks[!first]);
    return NULL;
}

static void deadlock(void) {
    pthread_t thread;
    pthread_barrier_init(&both_hold, NULL, 2);
    for (long which = 0; which < 2; which++) pthread_create(&thread, NULL, take_both, (void *)which);
    for (int which = 0; which < 2; which++) wait_until_asleep(&blocked[which]);
    usleep(1000000);
    raise(SIGKILL);
}

int main(int argc, char **argv) {
    SCENE(end_by);
    SCENE(terminate_all);
    SCENE(signal_collector);
    SCENE(fill_disk);
    SCENE(deadlock);
    return 2;
}
