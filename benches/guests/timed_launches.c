// timed_launches HOW COUNT: for each line that it reads, makes 16 batches of COUNT launches. It prints two CPU times
// for each launch: its own, and what has gone into reading times since the last line.
// HOW is `traced`, where a tracer's thread does the reading, or else `cupti` or `events`. Those make only the calls
// that any tracer would need, and so show what the simulation itself costs.
#include <cupti.h>
#include <sched.h>
#include <semaphore.h>
#include <time.h>

#include "../../tests/guests/cuda_guest.h"

// The header would choose a newer version than the one that cutrace calls.
#undef cuEventElapsedTime
CUresult cuEventElapsedTime(float *millis, CUevent start, CUevent end);

// CUPTI is flushed once in so many batches, which is about as often as a tracer does it.
enum { SETS = 16, BUFFER_BYTES = 120 << 10, BUFFERS = 64 };

static long cpu_time(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static long time_of_other_threads(void) {
    return cpu_time(CLOCK_PROCESS_CPUTIME_ID) - cpu_time(CLOCK_THREAD_CPUTIME_ID);
}

static void on_call(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {}

static void lend(uint8_t **buffer, size_t *bytes, size_t *records) {
    static _Alignas(8) uint8_t buffers[BUFFERS][BUFFER_BYTES];
    static long next;
    *buffer = buffers[next++ % BUFFERS], *bytes = BUFFER_BYTES, *records = 0;
}

static void take_back(CUcontext context, uint32_t stream, uint8_t *buffer, size_t bytes, size_t used) {
    for (CUpti_Activity *record = NULL; cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS;) continue;
}

static void start_cupti(void) {
    CUpti_SubscriberHandle subscriber;
    REQUIRE(!cuptiSubscribe(&subscriber, on_call, NULL));
    REQUIRE(!cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel));
    REQUIRE(!cuptiActivityRegisterCallbacks(lend, take_back));
    REQUIRE(!cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
}

static int has_cupti, has_events;
static long count;
// A pair for each launch, in sets that take turns.
static CUevent (*pairs)[2];
static sem_t finished_sets, free_sets;

static void *keep_reading(void *unused) {
    for (long set = 0;; set = (set + 1) % SETS) {
        sem_wait(&finished_sets);
        CUevent(*first)[2] = pairs + set * count;
        float millis;
        for (long i = 0; has_events && i < count; i++) {
            CU(cuEventElapsedTime(&millis, first[0][0], first[i][1]));
            CU(cuEventElapsedTime(&millis, first[i][0], first[i][1]));
        }
        if (has_cupti && set == SETS - 1) REQUIRE(!cuptiActivityFlushAll(0));
        sem_post(&free_sets);
    }
}

// Returns the CPU time of the launches.
static long launch_batch(CUfunction kernel, CUevent (*set)[2]) {
    sem_wait(&free_sets);
    long start = cpu_time(CLOCK_THREAD_CPUTIME_ID);
    for (long i = 0; i < count; i++) {
        if (has_events) CU(cuEventRecord(set[i][0], NULL));
        launch(kernel, 1, NULL);
        if (has_events) CU(cuEventRecord(set[i][1], NULL));
    }
    long nanos = cpu_time(CLOCK_THREAD_CPUTIME_ID) - start;
    CU(cuCtxSynchronize());
    sem_post(&finished_sets);
    return nanos;
}

int main(int argc, char **argv) {
    REQUIRE(argc == 3);
    has_cupti = !strcmp(argv[1], "cupti"), has_events = !strcmp(argv[1], "events"), count = atol(argv[2]);
    // On two CPUs, the threads would spend most of their time fighting over the simulation's one lock.
    cpu_set_t allowed, cpus = {0};
    REQUIRE(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    for (int cpu = 0; !CPU_COUNT(&cpus); cpu++)
        if (CPU_ISSET(cpu, &allowed)) CPU_SET(cpu, &cpus);
    REQUIRE(sched_setaffinity(0, sizeof cpus, &cpus) == 0);
    use_device(0);
    CUfunction kernel = kernel_named("kernel");
    if (has_cupti) start_cupti();
    pairs = calloc(SETS * count, sizeof *pairs);
    for (long i = 0; has_events && i < 2 * SETS * count; i++) CU(cuEventCreate(&pairs[i / 2][i % 2], 0));
    pthread_t reader;
    sem_init(&finished_sets, 0, 0), sem_init(&free_sets, 0, SETS);
    pthread_create(&reader, NULL, keep_reading, NULL);

    for (long before = time_of_other_threads(); getchar() != EOF;) {
        long launching = 0;
        for (long set = 0; set < SETS; set++) launching += launch_batch(kernel, pairs + set * count);
        // The rest of the reading is left for the next line, in every program alike.
        long reading = time_of_other_threads() - before;
        before += reading;
        printf("%.3f %.3f\n", (double)launching / (SETS * count), (double)reading / (SETS * count));
        fflush(stdout);
    }
}
