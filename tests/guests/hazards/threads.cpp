// Allocators, signals, cancellation and the odd kinds of mutex.
#include <limits.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>

#include <condition_variable>
#include <mutex>
#include <thread>

#include <initializer_list>

#include "../scenes.h"

static void *churn(void *) {
    for (int i = 0; i < 2000; i++) {
        nvtxRangePushA("churn");
        void *volatile block = malloc(i % 50 ? i : 3 << 20);
        free(block);
        nvtxRangePop();
    }
    return nullptr;
}

static void allocate() {
    nvtxDomainRegisterStringA(nvtxDomainCreateA("domain"), "uses our heap");
    on_threads(16, churn, nullptr);
    pid_t child = fork();
    if (!child) churn(nullptr), _exit(0);
    reap(child);
}

static volatile sig_atomic_t handled;

// Prints how many calls of fsync the handler and the loop made.
static void signal_storm() {
    signal(SIGALRM, [](int) {
        int saved = errno;
        fsync(-1);
        errno = saved, handled = handled + 1;
    });
    itimerval every = {{0, 100}, {0, 100}}, never = {};
    setitimer(ITIMER_REAL, &every, nullptr);
    long rounds = 0;
    for (; handled < 3000; rounds++) {
        errno = 12345;
        ranges("loop", 1);
        REQUIRE(poll(nullptr, 0, 0) != 0 || errno == 12345);
        REQUIRE(fsync(-1) == -1 && errno == EBADF);
    }
    setitimer(ITIMER_REAL, &never, nullptr);
    signal(SIGALRM, SIG_IGN);
    printf("%ld %ld", rounds, 2 * rounds + handled);
}

// Reading the name faults, so the handler runs in the middle of a record. It makes CALLS calls, and may EXIT.
static void interrupted_write() {
    static char *name = (char *)mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    signal(SIGSEGV, [](int) {
        for (int i = 0; i < atoi(getenv("CALLS")); i++) fsync(-1);
        if (*getenv("EXIT")) kill(getpid(), SIGKILL);
        REQUIRE(mmap(name, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == name);
    });
    ranges(name, 1);
}

// Signals a condition many times with no waiter, and then three times with one.
static void signals() {
    static std::mutex mutex;
    static std::condition_variable condition;
    for (int i = 0; i < 1000; i++) condition.notify_one();
    for (int i = 0; i < 3; i++) {
        std::unique_lock<std::mutex> held(mutex);
        bool is_done = false;
        std::thread waker([&] {
            std::lock_guard<std::mutex> held(mutex);
            is_done = true;
            condition.notify_one();
        });
        condition.wait(held, [&] { return is_done; });
        waker.join();
    }
}

static volatile pid_t victim;

static void *be_cancelled(void *call) {
    struct Announcer {
        const char *call;
        ~Announcer() { printf("%s unwound\n", call); }
    } announcer = {(const char *)call};
    int never_ready[2];
    REQUIRE(pipe(never_ready) == 0);
    pollfd polled = {never_ready[0], POLLIN, 0};
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    sem_t semaphore;
    sem_init(&semaphore, 0, 0);
    pthread_mutex_lock(&mutex);
    victim = gettid();
    if (!strcmp(announcer.call, "read")) read(never_ready[0], never_ready, 1);
    if (!strcmp(announcer.call, "poll")) poll(&polled, 1, -1);
    if (!strcmp(announcer.call, "pthread_cond_wait")) pthread_cond_wait(&condition, &mutex);
    if (!strcmp(announcer.call, "sem_wait")) sem_wait(&semaphore);
    if (!strcmp(announcer.call, "sleep")) sleep(1000);
    return nullptr;
}

// A thread that has been cancelled must not die at a cancellation point of the tracer's own.
static void *record_while_cancelled(void *) {
    pthread_cancel(pthread_self());
    nvtxDomainCreateA("domain");
    ranges("cancelled", 100000);
    pid_t child = fork();
    if (!child) _exit(0);
    return (void *)1;
}

static void cancellation() {
    pthread_t thread;
    void *result;
    nvtxInitialize(nullptr);
    pthread_create(&thread, nullptr, record_while_cancelled, nullptr);
    REQUIRE(pthread_join(thread, &result) == 0 && result == (void *)1 && wait(nullptr) > 0);
    // No later thread takes over the ring of the last of these.
    for (const char *call : {"read", "poll", "pthread_cond_wait", "sem_wait", "sleep"}) {
        victim = 0;
        pthread_create(&thread, nullptr, be_cancelled, (void *)call);
        wait_until_asleep(&victim);
        pthread_cancel(thread);
        REQUIRE(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
    }
}

static void mutexes() {
    static pthread_mutex_t mutex;
    auto make = [](int type, int robustness) {
        pthread_mutexattr_t attributes;
        pthread_mutexattr_init(&attributes);
        pthread_mutexattr_settype(&attributes, type);
        pthread_mutexattr_setrobust(&attributes, robustness);
        pthread_mutex_init(&mutex, &attributes);
    };
    auto show = [](int result) { printf("%d ", result); };
    for (int type : {PTHREAD_MUTEX_RECURSIVE, PTHREAD_MUTEX_ERRORCHECK}) {
        make(type, PTHREAD_MUTEX_STALLED);
        for (auto call :
             {pthread_mutex_lock, pthread_mutex_lock, pthread_mutex_unlock, pthread_mutex_unlock, pthread_mutex_unlock})
            show(call(&mutex));
    }
    make(PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_ROBUST);
    std::thread([] { pthread_mutex_lock(&mutex); }).join();
    for (auto call : {pthread_mutex_lock, pthread_mutex_unlock, pthread_mutex_lock, pthread_mutex_lock})
        show(call(&mutex));
    pthread_rwlock_t both = PTHREAD_RWLOCK_INITIALIZER;
    for (auto call : {pthread_rwlock_wrlock, pthread_rwlock_rdlock, pthread_rwlock_wrlock}) show(call(&both));
}

static void smallest_stack() {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    REQUIRE(pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN) == 0);
    nvtxInitialize(nullptr);
    auto work = [](void *) -> void * {
        ranges("small", 100000);
        usleep(10);
        pid_t child = fork();
        if (!child) execl("/bin/true", "true", nullptr);
        reap(child);
        return nullptr;
    };
    pthread_t thread;
    REQUIRE(pthread_create(&thread, &attributes, work, nullptr) == 0 && pthread_join(thread, nullptr) == 0);
}

static void ping_pong() {
    std::mutex mutex;
    std::condition_variable changed;
    int turn = 0;
    auto play = [&](int parity) {
        for (int round = 0; round < 2000; round++) {
            std::unique_lock lock(mutex);
            if (round % 2)
                changed.wait(lock, [&] { return turn % 2 == parity; });
            else
                while (turn % 2 != parity) changed.wait_for(lock, std::chrono::seconds(1000));
            turn++, changed.notify_all();
        }
    };
    std::thread other(play, 1);
    play(0);
    other.join();
    printf("%d", turn);
}

// For the sanitizers to find.
static void faults() {
    ranges("before the fault", 1);
    [[maybe_unused]] static int shared;
    std::thread other([] { shared++; });
    shared++;
    other.join();
    char *volatile freed = (char *)malloc(1);
    free(freed);
    if (argument) printf("%d", *freed);
}

int main(int argc, char **argv) {
    SCENE(allocate);
    SCENE(signal_storm);
    SCENE(signals);
    SCENE(interrupted_write);
    SCENE(cancellation);
    SCENE(mutexes);
    SCENE(smallest_stack);
    SCENE(ping_pong);
    SCENE(faults);
    return 2;
}
