// Programs that lock their memory, or have little room in it. The argument is a number of threads.
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "../scenes.h"

#define STACK_KILOBYTES 128

static pthread_barrier_t barrier;
static long ranges_each;

static void *work(void *unused) {
    ranges("work", ranges_each);
    pthread_barrier_wait(&barrier);
    return pause(), NULL;
}

// Returns once every thread has recorded its ranges. The threads stay.
static void start_threads(long each) {
    pthread_t thread;
    pthread_attr_t small;
    ranges_each = each;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, STACK_KILOBYTES << 10);
    pthread_barrier_init(&barrier, NULL, atoi(argument) + 1);
    for (int i = 0; i < atoi(argument); i++) REQUIRE(pthread_create(&thread, &small, work, NULL) == 0);
    pthread_barrier_wait(&barrier);
}

static void map_kilobytes(long kilobytes) {
    REQUIRE(mmap(NULL, kilobytes << 10, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
}

static void print_locked(void) { printf("%ld", status_kilobytes("VmLck")); }

static void locks_first(void) {
    REQUIRE(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    start_threads(10000);
    map_kilobytes(1024);
    print_locked();
}

static void locks_last(void) {
    start_threads(10000);
    errno = 12345;
    REQUIRE(mlockall(MCL_CURRENT | MCL_FUTURE) == 0 && errno == 12345);
    map_kilobytes(1024);
    print_locked();
}

// As a language does that makes its own system calls. libc's own definition is not hooked.
static void locks_unseen(void) {
    int (*unhooked)(int) = dlsym(dlopen("libc.so.6", RTLD_NOW), "mlockall");
    REQUIRE(unhooked(MCL_FUTURE) == 0);
    start_threads(10000);
    print_locked();
}

static void locks_too_much(void) {
    map_kilobytes(9 << 10);
    REQUIRE(mlockall(MCL_CURRENT | MCL_FUTURE) == -1 && errno == ENOMEM);
    map_kilobytes(9 << 10);
    print_locked();
}

static void locks_and_forks(void) {
    // An ordinary user may lock only a little, and that is for the program.
    if (mlockall(MCL_CURRENT | MCL_FUTURE)) REQUIRE(errno == ENOMEM && mlockall(MCL_FUTURE) == 0);
    ranges("locked", 1000000);
    pid_t child = fork();
    if (!child) ranges("child", 100000), _exit(0);
    reap(child);
    REQUIRE(status_kilobytes("RssShmem") < 20000);
}

// Its own memory must be filled, now and later, and the room that was mapped for further threads must not.
static void locks_after_threads(void) {
    start_threads(10);
    map_kilobytes(8 << 10);
    long before = status_kilobytes("RssAnon");
    REQUIRE(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    map_kilobytes(8 << 10);
    printf("%ld %ld", status_kilobytes("RssAnon") - before, status_kilobytes("RssShmem"));
}

static void many_threads(void) { start_threads(10000); }

// Prints how many mappings of the arena there are. Those that two threads made at once are removed again.
static void counts_mappings(void) {
    start_threads(20000);
    int count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (char line[512]; fgets(line, sizeof line, maps);)
        count += strstr(line, "memfd:cutrace ") && line[strcspn(line, " ") + 1] == 'r';
    printf("%d", count);
}

// Takes four fifths of its address space, the most of it last.
static void fills_up(void) {
    struct rlimit limit;
    getrlimit(RLIMIT_AS, &limit);
    start_threads(1000);
    map_kilobytes(limit.rlim_cur / 1024 * 4 / 5 - atoi(argument) * (STACK_KILOBYTES + 4) - 8192);
}

static void *burst(void *unused) { return ranges("work", 100000), NULL; }

// At the line "burst", each thread records one, or with 0 threads the main one does. Every line is answered with the
// shared memory in use, in kB.
static void bursts(void) {
    for (char line[64]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        if (!strcmp(line, "burst\n")) atoi(argument) ? on_threads(atoi(argument), burst, NULL) : (void)burst(NULL);
        printf("%ld\n", status_kilobytes("RssShmem"));
    }
}

int main(int argc, char **argv) {
    SCENE(locks_first);
    SCENE(locks_last);
    SCENE(locks_unseen);
    SCENE(locks_too_much);
    SCENE(locks_and_forks);
    SCENE(locks_after_threads);
    SCENE(many_threads);
    SCENE(counts_mappings);
    SCENE(fills_up);
    SCENE(bursts);
    return 2;
}
