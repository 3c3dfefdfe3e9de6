// hooks SCENE BATCHES COUNT [tail]: see turns.h. With `tail`, each is timed alone, and a batch's 99.9th percentile
// printed.
#include <dlfcn.h>
#include <semaphore.h>

#include "../../tests/guests/cuda_guest.h"
#include "turns.h"

void launch_past_hooks(CUfunction kernel);
int cublasSgemm_v2(void *handle, ...), gemm_past_hooks(void *handle, ...), traced_by_name(void *handle, ...);
// Its calls have 16 shapes.
#define GEMM(function) function(NULL, 0, 0, 1024 + 64 * (i % 16), 4096, 1024, 0, 0, 4096, 0, 1024, 0, 0, 4096)

static long batches, count;
static int wants_tail;
static char names[500][32], buffer[32];

static int by_size(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

#define TAIL(work, rest)                                                                                               \
    do {                                                                                                               \
        int *times = malloc(batches * count * sizeof *times), *next = times;                                           \
        for (long batch = 0; batch < batches; batch++) {                                                               \
            for (long i = 0; i < count; i++) {                                                                         \
                long start = now();                                                                                    \
                work;                                                                                                  \
                *next++ = now() - start;                                                                               \
            }                                                                                                          \
            rest;                                                                                                      \
        }                                                                                                              \
        qsort(times, next - times, sizeof *times, by_size);                                                            \
        printf("%d ", times[(next - times) * 999 / 1000]);                                                             \
    } while (0)

#define SCENE(name, bare, hooked, rest)                                                                                \
    if (!strcmp(scene, name) && wants_tail) {                                                                          \
        TAIL(floor_pair(NAME), );                                                                                      \
        TAIL(bare, rest);                                                                                              \
        TAIL(hooked, rest);                                                                                            \
    } else if (!strcmp(scene, name)) {                                                                                 \
        TURNS(batches, count, bare, hooked, rest)                                                                      \
    }

static inline void pair(const char *name) { nvtxRangePushA(name), nvtxRangePop(); }

static inline void nest(long i) {
    nvtxRangePushA(names[i % 50]);
    for (int depth = 0; i % 50 == 49 && depth < 50; depth++) nvtxRangePop();
}

static inline unsigned random_number(void) {
    static unsigned long state;
    return (state = state * 6364136223846793005 + 1442695040888963407) >> 33;
}

// Up to a few microseconds.
static inline void dawdle(void) {
    for (volatile int left = random_number() % 2000; left; left--) {
    }
}

static inline const char *formatted(long number) { return sprintf(buffer, "request %08ld", number), buffer; }

static void *in_libc(const char *name) { return dlsym(dlopen("libc.so.6", RTLD_LAZY), name); }

// The simulated driver asks for the pid in each launch, and a system call leaves the caches cold. Unless it is 0, this
// is the answer.
static pid_t known_pid;

pid_t getpid(void) {
    static pid_t (*real)(void);
    if (!real) real = in_libc("getpid");
    return known_pid ? known_pid : real();
}

static pthread_barrier_t barrier;

// Records in every other batch of the main thread's.
static void *keep_company(void *unused) {
    for (long batch = 0; batch < batches; batch++) {
        pthread_barrier_wait(&barrier);
        ranges(NAME, count + count / 5);
        pthread_barrier_wait(&barrier);
    }
    return unused;
}

static void with_two_threads(void) {
    pthread_t thread;
    pthread_barrier_init(&barrier, NULL, 2);
    pthread_create(&thread, NULL, keep_company, NULL);
    for (long batch = 0; batch < batches; batch++) {
        BATCH(count, floor_pair(NAME));
        BATCH(count, pair(NAME));
        pthread_barrier_wait(&barrier);
        BATCH(count, pair(NAME));
        pthread_barrier_wait(&barrier);
    }
    pthread_join(thread, NULL);
}

int main(int argc, char **argv) {
    REQUIRE(argc >= 4);
    const char *scene = argv[1];
    batches = atol(argv[2]), count = atol(argv[3]), wants_tail = argc > 4;
    floor_start();
    long serial = 0;
    for (int i = 0; i < 500; i++) sprintf(names[i], "layer %d of the model", i);
    nvtxDomainHandle_t domain = nvtxDomainCreateA("domain");
    nvtxEventAttributes_t registered = {NVTX_VERSION, sizeof registered, .messageType = NVTX_MESSAGE_TYPE_REGISTERED,
                                        .message.registered = nvtxDomainRegisterStringA(domain, NAME)};
    SCENE("plain", , pair(NAME), )
    SCENE("many", , pair(names[i % 500]), )
    SCENE("varied", (random_number(), dawdle()),
          (nvtxRangePushA(names[random_number() % 500]), dawdle(), nvtxRangePop()), )
    SCENE("nested", , nest(i), )
    SCENE("registered", , (nvtxDomainRangePushEx(domain, &registered), nvtxDomainRangePop(domain)), )
    nvtxEventAttributes_t coloured = registered;
    coloured.colorType = NVTX_COLOR_ARGB, coloured.color = 0xff0000ff;
    SCENE("coloured", , (nvtxDomainRangePushEx(domain, &coloured), nvtxDomainRangePop(domain)), )
    SCENE("reused", formatted(i % 100), pair(formatted(i % 100)), )
    SCENE("fresh", formatted(serial++), pair(formatted(serial++)), )
    SCENE("gemm", GEMM(gemm_past_hooks), GEMM(cublasSgemm_v2), )
    SCENE("function", gemm_past_hooks(NULL), traced_by_name(NULL), )
    if (!strcmp(scene, "threads")) with_two_threads();

    sem_t semaphore;
    sem_init(&semaphore, 0, 0);
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    int (*post)(sem_t *) = in_libc("sem_post");
    int (*lock)(pthread_mutex_t *) = in_libc("pthread_mutex_lock");
    SCENE("call", post(&semaphore), sem_post(&semaphore), )
    // glibc takes a short cut in a process that has never had a second thread.
    on_threads(1, (void *(*)(void *))(void *)getpid, NULL);
    SCENE("mutex", (lock(&mutex), pthread_mutex_unlock(&mutex)),
          (pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex)), )
    if (strncmp(scene, "launch", strlen("launch"))) return 0;
    use_device(0);
    CUfunction kernel = kernel_named("kernel");
    SCENE("launch", launch_past_hooks(kernel), launch(kernel, 1, NULL), cuCtxSynchronize())
    known_pid = getpid();
    SCENE("launch_warm", launch_past_hooks(kernel), launch(kernel, 1, NULL), cuCtxSynchronize())
}
