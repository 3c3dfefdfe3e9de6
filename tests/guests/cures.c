// cures SCENE [cured]: a loop with one planted fault, or with its cure.
#include <semaphore.h>

#include "cuda_guest.h"
#include "planted.h"
#include "scenes.h"

enum { STEPS = 12, BATCH_BYTES = 8 << 20 };

static CUfunction kernel;
static CUstream stream;

#define EACH_STEP(body)                                                                                                \
    for (int step = 0; step < STEPS; step++) {                                                                         \
        nvtxRangePushA("step");                                                                                        \
        body;                                                                                                          \
        CU(cuStreamSynchronize(stream));                                                                               \
        nvtxRangePop();                                                                                                \
    }

static void compute(unsigned microseconds) { launch(kernel, microseconds, stream); }

// A third of the fault lies beside a kernel, so its cure gains less than its length.
#define STALLED(fault) EACH_STEP(compute(5 * MILLI); if (!argument) fault; compute(10 * MILLI))

static void sleeping(void) { STALLED(usleep(15 * MILLI)); }
static void host_code(void) { STALLED(IN_RANGE("augment", spin(15 * MILLI))); }

static void allocation(void) {
    CUdeviceptr memory;
    STALLED((cuMemAlloc(&memory, 64), cuMemFree(memory)));
}

static void file(void) { STALLED(read_shard()); }

static sem_t wanted, ready;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void start_thread(void *(*work)(void *)) {
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, work, NULL) == 0);
}

static void *load(void *_) {
    while (sem_wait(&wanted) == 0) IN_RANGE("load", usleep(12 * MILLI)), sem_post(&ready);
    return NULL;
}

// The cure loads a batch ahead.
static void waiting(void) {
    start_thread(load);
    if (argument) sem_post(&wanted);
    EACH_STEP(sem_post(&wanted); sem_wait(&ready); compute(15 * MILLI));
}

static void *write_log(void *_) {
    while (sem_wait(&wanted) == 0) {
        pthread_mutex_lock(&mutex);
        sem_post(&ready);
        IN_RANGE("write log", usleep(15 * MILLI));
        pthread_mutex_unlock(&mutex);
    }
    return NULL;
}

static void lock(void) {
    start_thread(write_log);
    STALLED((sem_post(&wanted), sem_wait(&ready), pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex)));
}

static void layer(void) {
    for (int i = 0; i < 20; i++) spin(70), compute(25);
    compute(3 * MILLI);
    if (!argument) IN_RANGE("aten::item", cuStreamSynchronize(stream));
}

static void drained_queue(void) { EACH_STEP(for (int i = 0; i < 8; i++) layer()); }

static void launch_slowly(void) {
    for (int i = 0; i < 300; i++) spin(40), compute(10);
}

static void tiny_kernels(void) {
    CUgraphExec graph = capture_graph(stream, kernel, 300);
    EACH_STEP(if (argument) CU(cuGraphLaunch(graph, stream)); else launch_slowly());
}

// The cure keeps the batch on the GPU.
static void pageable_copies(void) {
    CUdeviceptr memory;
    char *batch = calloc(8, BATCH_BYTES);
    CU(cuMemAlloc(&memory, 8 * BATCH_BYTES));
    EACH_STEP(compute(5 * MILLI); if (!argument) CU(cuMemcpyHtoDAsync(memory, batch, 8 * BATCH_BYTES, stream));
              compute(10 * MILLI));
}

// `consume` waits for `produce` in another stream, and the host for `consume`, by each kind of wait.
static void streams(void) {
    CUstream other = new_stream();
    CUevent produced, consumed;
    CUfunction produce = kernel_named("produce"), consume = kernel_named("consume");
    CU(cuEventCreate(&produced, 0) || cuEventCreate(&consumed, 0));
    for (int step = 0; step < STEPS; step++) {
        nvtxRangePushA("step");
        launch(produce, 6 * MILLI, stream);
        CU(cuEventRecord(produced, stream) || cuStreamWaitEvent(other, produced, 0));
        compute(MILLI);
        launch(consume, 4 * MILLI, other);
        CU(cuEventRecord(consumed, other));
        CU(step % 3 == 0   ? cuCtxSynchronize()
           : step % 3 == 1 ? cuStreamSynchronize(other)
                           : cuEventSynchronize(consumed));
        nvtxRangePop();
    }
}

static int play(char **argv) {
    SCENE(sleeping);
    SCENE(host_code);
    SCENE(allocation);
    SCENE(file);
    SCENE(waiting);
    SCENE(lock);
    SCENE(drained_queue);
    SCENE(tiny_kernels);
    SCENE(pageable_copies);
    SCENE(streams);
    return 2;
}

int main(int argc, char **argv) {
    sem_init(&wanted, 0, 0);
    sem_init(&ready, 0, 0);
    use_device(0);
    kernel = kernel_named("multiply"), stream = new_stream();
    return play(argv);
}
