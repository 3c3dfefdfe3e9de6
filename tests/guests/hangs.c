// Each scene takes some steps, says "ready", and then stays stuck or idle until it is killed.
#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>

#include "cuda_guest.h"
#include "scenes.h"

enum { STEPS = 8, ENDLESS_MICROS = 1000000000 };

static pthread_mutex_t model = PTHREAD_MUTEX_INITIALIZER, cache = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_task = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t both_hold_one;
static volatile int has_come;

static void say_ready(void) { puts("ready"), fflush(stdout); }

// Leaves the step after the last open.
static void take_steps(void) {
    ranges("step", STEPS);
    nvtxRangePushA("step");
}

static void lock_both(const char *name, pthread_mutex_t *first, pthread_mutex_t *second) {
    pthread_setname_np(pthread_self(), name);
    pthread_mutex_lock(first);
    if (pthread_barrier_wait(&both_hold_one)) say_ready();
    pthread_mutex_lock(second);
}

static void *load(void *unused) { return lock_both("loader", &cache, &model), NULL; }
static void *save(void *unused) { return lock_both("saver", &model, &cache), NULL; }

static void deadlock(void) {
    pthread_t loader, saver;
    pthread_barrier_init(&both_hold_one, NULL, 2);
    take_steps();
    REQUIRE(!pthread_create(&loader, NULL, load, NULL) && !pthread_create(&saver, NULL, save, NULL));
    pthread_join(loader, NULL);
}

static __attribute__((noinline)) void spin(void) {
    take_steps();
    say_ready();
    while (!has_come) continue;
}

// Waits for each line of its input.
static void reader(void) {
    char line[16];
    say_ready();
    while (read(0, line, sizeof line) > 0) say_ready();
}

// Only a signal ends its wait, and it then leaves in good order.
static void on_signal(int signal) {}
static void interruptible(void) {
    sem_t batch;
    sem_init(&batch, 0, 0);
    sigaction(SIGTERM, &(struct sigaction){.sa_handler = on_signal}, NULL);
    take_steps();
    say_ready();
    sem_wait(&batch);
    nvtxRangePop();
}

static void *await_tasks(void *unused) {
    ranges("wait for task", STEPS);
    nvtxRangePushA("wait for task");
    pthread_mutex_lock(&cache);
    while (!has_come) pthread_cond_wait(&has_task, &cache);
    return NULL;
}

static void idle_server(void) {
    pthread_t worker;
    for (int i = 0; i < 2; i++) REQUIRE(!pthread_create(&worker, NULL, await_tasks, NULL));
    take_steps();
    say_ready();
    epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1);
}

static void kernel(void) {
    use_device(0);
    CUfunction gemm = kernel_named("gemm"), endless = kernel_named("wait_for_flag");
    for (int step = 0; step <= STEPS; step++) {
        nvtxRangePushA("step");
        RUNTIME_CALL(LAUNCH_KERNEL, launch(step < STEPS ? gemm : endless, step < STEPS ? 100 : ENDLESS_MICROS, NULL));
        if (step == STEPS) say_ready();
        wait_by(argument);
        nvtxRangePop();
    }
}

// In its last step rank 1 launches no all-reduce, so that of rank 0 never ends.
static void two_ranks(void) {
    sem_t shard;
    sem_init(&shard, 0, 0);
    use_device(0);
    CUfunction all_reduce = kernel_named("ncclDevKernel_AllReduce");
    for (int step = 0; step <= STEPS; step++) {
        if (step == STEPS) say_ready();
        if (step == STEPS && !strcmp(getenv("RANK"), "1")) sem_wait(&shard);
        launch(all_reduce, step < STEPS ? 100 : ENDLESS_MICROS, NULL);
        wait_by("stream");
    }
}

int main(int argc, char **argv) {
    SCENE(deadlock);
    SCENE(spin);
    SCENE(reader);
    SCENE(interruptible);
    SCENE(idle_server);
    SCENE(kernel);
    SCENE(two_ranks);
    return 1;
}
