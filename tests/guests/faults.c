// faults SCENE [N]: a loop with one planted fault, or with none.
#include <arpa/inet.h>
#include <poll.h>
#include <semaphore.h>
#include <stdatomic.h>

#include "cuda_guest.h"
#include "planted.h"
#include "scenes.h"

enum { STEPS = 24 };

static CUfunction kernel;

#define EACH_STEP(body)                                                                                                \
    for (int step = 0; step < STEPS; step++) {                                                                         \
        nvtxRangePushA("step");                                                                                        \
        body;                                                                                                          \
        nvtxRangePop();                                                                                                \
    }

static void compute(unsigned microseconds) {
    launch(kernel, microseconds, NULL);
    CU(cuCtxSynchronize());
}

// The fault comes between two kernels, so that all of it is idle time. The first step, which may pass for a warm-up,
// has none.
#define STALLED(fault) EACH_STEP(compute(MILLI); if (step) fault; compute(MILLI))

static void start_thread(const char *name, void *(*work)(void *)) {
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, work, NULL) == 0);
    pthread_setname_np(thread, name);
}

static void file(void) { STALLED(read_shard()); }
static void sleeping(void) { STALLED(usleep(FAULT)); }
static void host_code(void) { STALLED(IN_RANGE("augment", spin(FAULT))); }

static int listener;
static struct sockaddr_in address = {AF_INET};

static void listen_on_loopback(void) {
    socklen_t len = sizeof address;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    REQUIRE((listener = socket(AF_INET, SOCK_STREAM, 0)) >= 0 && bind(listener, (void *)&address, len) == 0);
    REQUIRE(listen(listener, 1) == 0 && getsockname(listener, (void *)&address, &len) == 0);
}

static int connect_to_it(void) {
    int connection = socket(AF_INET, SOCK_STREAM, 0);
    REQUIRE(connect(connection, (void *)&address, sizeof address) == 0);
    return connection;
}

static void answer_slowly(int connection) {
    for (char byte; recv(connection, &byte, 1, 0) == 1; send(connection, &byte, 1, 0)) usleep(FAULT);
}

static void ask(int connection) {
    char byte = 0;
    REQUIRE(send(connection, &byte, 1, 0) == 1 && recv(connection, &byte, 1, 0) == 1);
}

static void *be_a_store(void *_) { return answer_slowly(accept(listener, NULL, NULL)), NULL; }
static void *be_a_client(void *_) { return answer_slowly(connect_to_it()), NULL; }

static void socket_(void) {
    listen_on_loopback();
    start_thread("store", be_a_store);
    int connection = connect_to_it();
    STALLED(ask(connection));
}

static void server(void) {
    listen_on_loopback();
    start_thread("client", be_a_client);
    int connection = accept(listener, NULL, NULL);
    compute(MILLI);
    for (int request = 0; request < STEPS; request++) ask(connection), IN_RANGE("serve", compute(40 * MILLI));
}

static void *connect_now_and_then(void *_) {
    for (;;) usleep(4 * FAULT), close(connect_to_it());
    return NULL;
}

static void *serve_one(void *context) {
    CU(cuCtxSetCurrent(context));
    return compute(FAULT), NULL;
}

static void thread_for_each_request(void) {
    CUcontext context;
    CU(cuCtxGetCurrent(&context));
    listen_on_loopback();
    start_thread("client", connect_now_and_then);
    compute(MILLI);
    for (int request = 0; request < STEPS; request++) {
        pthread_t thread;
        struct pollfd waiting = {listener, POLLIN};
        for (int ready = 0; !ready;) ready = poll(&waiting, 1, 20);
        close(accept(listener, NULL, NULL));
        REQUIRE(pthread_create(&thread, NULL, serve_one, context) == 0 && pthread_join(thread, NULL) == 0);
    }
}

static void timing_out(void) { STALLED(poll(NULL, 0, FAULT / MILLI)); }

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static sem_t wanted, ready;
static atomic_int progress;

static void *hold_the_lock(void *_) {
    while (sem_wait(&wanted) == 0) {
        pthread_mutex_lock(&mutex);
        progress++;
        IN_RANGE("write log", usleep(2 * FAULT));
        pthread_mutex_unlock(&mutex);
    }
    return NULL;
}

static void contend(void) {
    int before = progress;
    sem_post(&wanted);
    while (progress == before) sched_yield();
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
}

static void lock(void) {
    start_thread("logger", hold_the_lock);
    STALLED(contend());
}

static void *load(void *_) {
    while (sem_wait(&wanted) == 0) {
        IN_RANGE("load", read_shard());
        sem_post(&ready);
    }
    return NULL;
}

static void waiting(void) {
    start_thread("loader", load);
    STALLED((sem_post(&wanted), sem_wait(&ready)));
}

static void allocation(void) {
    CUdeviceptr memory;
    STALLED((cuMemAlloc(&memory, 64), cuMemFree(memory)));
}

static void flush_for_a_while(void) {
    for (long end = now() + FAULT * 1000; now() < end;) cuProfilerStop();
}

static void tracer(void) { STALLED(flush_for_a_while()); }

// The host runs far ahead, so that no pause of its own can leave the GPU idle.
static void healthy(void) {
    CUfunction second = kernel_named("reduce");
    EACH_STEP(launch(kernel, 20 * MILLI, NULL); launch(second, 2 * MILLI, NULL));
    CU(cuCtxSynchronize());
}

static void varied(void) {
    EACH_STEP(launch(kernel, (2 + (step * 7 % STEPS) * (step * 7 % STEPS) / 20) * MILLI, NULL));
    CU(cuCtxSynchronize());
}

static void slow_start(void) {
    compute(MILLI);
    usleep(20 * FAULT);
    healthy();
}

// By its argument, this rank computes that much more and waits that much less.
static void rank(void) {
    CUfunction collective = kernel_named("ncclDevKernel_AllReduce_Sum_f32_RING_LL");
    int more = atoi(argument);
    EACH_STEP(launch(kernel, 10 * MILLI + more, NULL); launch(collective, 12 * MILLI - more, NULL));
    CU(cuCtxSynchronize());
}

static int play(char **argv) {
    SCENE(file);
    SCENE(sleeping);
    SCENE(host_code);
    SCENE(socket_);
    SCENE(server);
    SCENE(thread_for_each_request);
    SCENE(timing_out);
    SCENE(varied);
    SCENE(lock);
    SCENE(waiting);
    SCENE(allocation);
    SCENE(tracer);
    SCENE(healthy);
    SCENE(slow_start);
    SCENE(rank);
    return 2;
}

int main(int argc, char **argv) {
    sem_init(&wanted, 0, 0);
    sem_init(&ready, 0, 0);
    use_device(0);
    kernel = kernel_named("multiply");
    return play(argv);
}
