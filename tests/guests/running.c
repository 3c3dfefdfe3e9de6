// Programs to attach to. Each says "ready", runs until SIGUSR1, and fails if anything has disturbed it.
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <ucontext.h>

#include "scenes.h"

static volatile sig_atomic_t is_over;

static void end(int signal) { is_over = 1; }

static void ready(void) { REQUIRE(write(1, "ready\n", 6) == 6); }

static void pause_until_over(void) {
    while (!is_over) usleep(1000);
}

static sigset_t only(int signal) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    return set;
}

// Only the last signal may end the wait, and the mask must be as it was.
static void waits(void) {
    struct timespec hour = {3600};
    struct epoll_event event;
    sigset_t blocked = only(SIGUSR2), other = only(SIGHUP), after;
    int poller = epoll_create1(0), pair[2];
    sem_t never;
    REQUIRE(sigprocmask(SIG_SETMASK, &blocked, NULL) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    REQUIRE(sem_init(&never, 0, 0) == 0);
    REQUIRE(setsockopt(pair[1], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){3600}, sizeof(struct timeval)) == 0);
    ready();
#define WAIT(name, call)                                                                                               \
    if (!strcmp(argument, name)) REQUIRE(call == -1 && errno == EINTR)
    WAIT("epoll", epoll_wait(poller, &event, 1, -1));
    WAIT("timed-epoll", epoll_wait(poller, &event, 1, 3600000));
    WAIT("masked-epoll", epoll_pwait(poller, &event, 1, -1, &other));
    WAIT("sigtimedwait", sigtimedwait(&blocked, NULL, &hour));
    WAIT("sigsuspend", sigsuspend(&other));
    WAIT("nanosleep", nanosleep(&hour, NULL));
    WAIT("poll", poll(NULL, 0, 3600000));
    WAIT("select", select(0, NULL, NULL, NULL, &(struct timeval){3600}));
    WAIT("read", read(pair[0], &event, 1));
    WAIT("timed-recv", recv(pair[1], &event, 1, 0));
    WAIT("semaphore", sem_wait(&never));
    REQUIRE(is_over && sigprocmask(SIG_SETMASK, NULL, &after) == 0);
    REQUIRE(sigismember(&after, SIGUSR2) && !sigismember(&after, SIGHUP) && !sigismember(&after, SIGTERM));
}

typedef double Vector __attribute__((vector_size(16)));

// Makes no call, and keeps its sums in vector registers, which the loader and libc use too.
static __attribute__((noinline)) void add_until_over(void) {
    Vector a = {1, 2}, b = {2, 4}, c = {3, 6}, d = {4, 8}, one = {1, 2};
    long count = 1;
    for (; !is_over; count++) a += one, b += 2 * one, c += 3 * one, d += 4 * one;
    Vector sum = a + b + c + d;
    REQUIRE(sum[0] == 10.0 * count && sum[1] == 20.0 * count);
}

static void computes(void) {
    void *missing = dlopen("/nowhere.so", RTLD_NOW);
    ready();
    errno = EDOM;
    add_until_over();
    // With an argument, it leaves out the checks of what a killed collector may lose.
    REQUIRE(argument || (*(volatile int *)&errno == EDOM && !missing && strstr(dlerror() ?: "", "/nowhere.so")));
}

// Each block is checked before it is freed.
static void *allocate(void *rests) {
    unsigned char *blocks[64] = {};
    for (unsigned turn = 0, seed = gettid(); !is_over; turn++) {
        unsigned at = rand_r(&seed) % 64, size = 8 + rand_r(&seed) % (turn % 64 ? 4000 : 400000);
        REQUIRE(!blocks[at] || (blocks[at][0] == at && blocks[at][7] == at));
        free(blocks[at]);
        memset(blocks[at] = malloc(size), at, 8);
        if (rests && turn % 256 == 0) ranges("allocate", 1), usleep(500);
    }
    return NULL;
}

static void allocates(void) { ready(), allocate(NULL); }

static void *exchange(void *unused) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    int ends[2];
    REQUIRE(pipe(ends) == 0);
    for (long sent = 0, got; !is_over; sent++) {
        REQUIRE(pthread_mutex_lock(&lock) == 0 && write(ends[1], &sent, sizeof sent) == sizeof sent);
        REQUIRE(usleep(200) == 0 && pthread_mutex_unlock(&lock) == 0);
        REQUIRE(read(ends[0], &got, sizeof got) == sizeof got && got == sent);
    }
    return NULL;
}

static void *live_briefly(void *unused) { return ranges("brief", 1), free(malloc(100)), NULL; }

static void *come_and_go(void *unused) {
    for (int turn = 0; !is_over; turn++) {
        on_threads(2, live_briefly, NULL);
        void *library = dlopen("libutil.so.1", RTLD_NOW);
        REQUIRE(library && dlsym(RTLD_DEFAULT, "read") && dlclose(library) == 0 && usleep(2000) == 0);
        if (turn % 16) continue;
        pid_t child = fork();
        if (!child) ranges("child", 1), _exit(0);
        reap(child);
    }
    return NULL;
}

static void *poll_briefly(void *unused) {
    struct epoll_event event;
    for (int poller = epoll_create1(0); !is_over;) REQUIRE(epoll_wait(poller, &event, 1, 3) == 0);
    return NULL;
}

static void tick(int signal) { REQUIRE(getppid() > 0); }

static void *take_signals(void *unused) {
    sigset_t alarm = only(SIGALRM);
    REQUIRE(pthread_sigmask(SIG_UNBLOCK, &alarm, NULL) == 0);
    return pause_until_over(), NULL;
}

static void crowd(void) {
    void *(*work[])(void *) = {allocate, allocate,    allocate,     exchange,
                               exchange, come_and_go, poll_briefly, take_signals};
    sigset_t others = only(SIGALRM), last = only(SIGUSR1);
    pthread_t threads[16];
    sigaddset(&others, SIGUSR1), sigaddset(&others, SIGCHLD);
    REQUIRE(sigprocmask(SIG_BLOCK, &others, NULL) == 0 && signal(SIGALRM, tick) != SIG_ERR);
    REQUIRE(setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL) == 0);
    for (int i = 0; i < 16; i++) REQUIRE(pthread_create(&threads[i], NULL, work[i % 8], "rests") == 0);
    REQUIRE(sigprocmask(SIG_UNBLOCK, &last, NULL) == 0);
    ready();
    // No thread waits for long, so each attach must catch one on the move.
    allocate("rests");
    for (int i = 0; i < 16; i++) REQUIRE(pthread_join(threads[i], NULL) == 0);
}

static volatile sig_atomic_t signals_taken;

static void count(int signal) { signals_taken++; }

// Real-time signals queue up, so none may be lost or come twice. The argument is how many are sent.
static void counts_signals(void) {
    REQUIRE(signal(SIGRTMIN, count) != SIG_ERR);
    ready();
    pause_until_over();
    REQUIRE(signals_taken == atoi(argument));
}

static void linger(int signal) { ready(), pause_until_over(); }

static void sleeps(void) { linger(0); }

static void in_handler(void) { signal(SIGHUP, linger), raise(SIGHUP); }

static ssize_t write_slowly(void *unused, const char *bytes, size_t count) {
    return is_over ? count : (linger(0), count);
}

// malloc_stats prints while it holds the allocator's lock.
static void in_allocator(void) {
    stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_slowly});
    setbuf(stderr, NULL);
    malloc_stats();
}

// The argument is the path of slow_constructor.c, built.
static void in_loader(void) { REQUIRE(dlopen(argument, RTLD_NOW)); }

static void in_coroutine(void) {
    ucontext_t own, coroutine;
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = malloc(32768), .ss_size = 32768}, coroutine.uc_link = &own;
    makecontext(&coroutine, (void (*)(void))linger, 1, 0);
    swapcontext(&own, &coroutine);
}

static void exits(void) { ready(), usleep(atoi(argument)); }

// It runs until it is killed.
static void execs(void) {
    if (!argument) ready();
    usleep(20000);
    execl("/proc/self/exe", "running", "execs", "again", NULL);
    REQUIRE(!"the exec has failed");
}

static void filters(void) {
    unsigned call = !strcmp(argument, "other") ? SYS_acct : SYS_memfd_create;
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, !strcmp(argument, "refuse") ? SECCOMP_RET_ERRNO | EPERM : SECCOMP_RET_KILL),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}) == 0);
    linger(0);
}

static void *linger_on_thread(void *unused) { return linger(0), NULL; }

static void outlives_main(void) {
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, linger_on_thread, NULL) == 0);
    pthread_exit(NULL);
}

// Takes its two locks in another order on each of two threads.
static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t both;

static void *take_both(void *first) {
    pthread_setname_np(pthread_self(), first ? "second" : "first");
    nvtxRangePushA("transfer");
    pthread_mutex_lock(&locks[first != NULL]);
    pthread_barrier_wait(&both);
    pthread_mutex_lock(&locks[first == NULL]);
    return NULL;
}

static void deadlocks(void) {
    pthread_t thread;
    sigset_t last = only(SIGUSR1), none;
    REQUIRE(sigprocmask(SIG_BLOCK, &last, &none) == 0 && pthread_barrier_init(&both, NULL, 2) == 0);
    for (long i = 0; i < 2; i++) REQUIRE(pthread_create(&thread, NULL, take_both, (void *)i) == 0);
    ready();
    sigsuspend(&none);
}

int main(int argc, char **argv) {
    REQUIRE(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = end}, NULL) == 0);
    SCENE(waits);
    SCENE(computes);
    SCENE(allocates);
    SCENE(crowd);
    SCENE(counts_signals);
    SCENE(sleeps);
    SCENE(in_handler);
    SCENE(in_allocator);
    SCENE(in_loader);
    SCENE(in_coroutine);
    SCENE(exits);
    SCENE(execs);
    SCENE(filters);
    SCENE(outlives_main);
    SCENE(deadlocks);
    REQUIRE(!"the scene is known");
}
