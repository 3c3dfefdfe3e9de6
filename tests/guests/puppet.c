// Does as it is told: by its arguments, and then by the lines of stdin, each of which it answers with a number.
#include <cutrace.h>
#include <dlfcn.h>
#include <nvtx3/nvToolsExtCuda.h>
#include <sched.h>
#include <signal.h>
#include <sys/resource.h>

#include "collector.h"
#include "cuda_guest.h"
#include "scenes.h"

static CUfunction kernel;
static CUstream captured;
static CUgraph graph;
static nvtxDomainHandle_t domain;
static nvtxRangeId_t started;
static volatile pid_t sleeper;

static void push(const char *name, int is_registered) {
    nvtxEventAttributes_t attributes = {NVTX_VERSION, sizeof attributes, .messageType = NVTX_MESSAGE_TYPE_ASCII};
    attributes.message.ascii = name;
    if (is_registered) {
        attributes.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
        attributes.message.registered = nvtxDomainRegisterStringA(domain, name);
    }
    domain || is_registered ? nvtxDomainRangePushEx(domain, &attributes) : nvtxRangePushA(name);
}

static void pop(void) { domain ? nvtxDomainRangePop(domain) : nvtxRangePop(); }

static void *sleep_inside(void *name) {
    pthread_setname_np(pthread_self(), "sleeper");
    ranges(name, 1);
    nvtxRangePushA(name);
    sleeper = gettid();
    sleep(1000);
    return NULL;
}

static void *end_inside(void *name) {
    nvtxRangePushA(name);
    return NULL;
}

// Numbers its marks, so that a gap shows.
static void *keep_busy(void *unused) {
    nvtxEventAttributes_t mark = {NVTX_VERSION, sizeof mark, .payloadType = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64};
    for (;; mark.payload.ullValue++) {
        nvtxRangePushA("outer");
        nvtxMarkEx(&mark);
        ranges("inner", 1);
        if (mark.payload.ullValue % 64 == 0) usleep(250);
        nvtxRangePop();
    }
    return NULL;
}

// Launches kernels of that many microseconds, one after the other.
static void *keep_launching(void *microseconds) {
    use_device(0);
    for (CUstream stream = new_stream();; usleep(50)) {
        launch(kernel, (long)microseconds, stream);
        CU(cuStreamSynchronize(stream));
    }
    return NULL;
}

static _Atomic long pause_micros;
static int chatter_pipes[2][2];

// Two of these pass a byte there and back on one CPU, so each pass is a context switch.
static void *keep_chattering(void *side) {
    char byte = 0;
    while (write(chatter_pipes[!side][1], &byte, 1) == 1 && read(chatter_pipes[!!side][0], &byte, 1) == 1)
        if (pause_micros) usleep(pause_micros);
    return NULL;
}

static void start_chatter(void) {
    pthread_t thread;
    cpu_set_t cpus = {0};
    CPU_SET(sched_getcpu(), &cpus);
    REQUIRE(!sched_setaffinity(0, sizeof cpus, &cpus) && !pipe(chatter_pipes[0]) && !pipe(chatter_pipes[1]));
    for (long side = 0; side < 2; side++) pthread_create(&thread, NULL, keep_chattering, (void *)side);
}

// The same three nodes each time.
static void launch_graph(void) {
    static CUgraphExec executable;
    if (!executable) executable = capture_graph(new_stream(), kernel_named("node"), 3);
    CU(cuGraphLaunch(executable, NULL));
}

// Through a pointer that it keeps, as the runtime does.
static void launch_looked_up(void) {
    static __typeof__(cuLaunchKernel) *volatile function;
    if (!function) CU(cuGetProcAddress("cuLaunchKernel", (void **)&function, CUDA_VERSION, 0, NULL));
    CU(function(kernel, 10, 1, 1, 32, 1, 1, 0, NULL, NULL, NULL));
}

static int times_blocked(void) {
    struct rusage usage;
    REQUIRE(getrusage(RUSAGE_THREAD, &usage) == 0);
    return usage.ru_nvcsw;
}

static int obey(const char *line) {
    char verb[32] = "", word[256] = "";
    long count = 1;
    pthread_t thread;
    sscanf(line, "%31s %255s %ld", verb, word, &count);
    const char *name = *word ? word : NULL;
#define ON(wanted, action)                                                                                             \
    if (!strcmp(verb, wanted)) {                                                                                       \
        action;                                                                                                        \
        return 0;                                                                                                      \
    }
    ON("ranges", while (count--)(push(word, 0), pop()));
    ON("unique", while (count--)(sprintf(verb, "name %ld", count), ranges(verb, 1)));
    ON("push", while (count--) push(word, 0));
    ON("push-registered", push(word, 1));
    ON("pop", for (int left = name ? atoi(word) : 1; left--;) pop());
    ON("mark", nvtxMarkA(word));
    ON("begin", started = nvtxRangeStartA(word));
    ON("end", nvtxRangeEnd(started));
    ON("domain", domain = name ? nvtxDomainCreateA(word) : NULL);
    ON("name", nvtxNameOsThreadA(gettid(), word));
    ON("sleep", usleep(1000 * atoi(word)));
    ON("sleeper", pthread_create(&thread, NULL, sleep_inside, strdup(word)); wait_until_asleep(&sleeper));
    ON("end-inside", on_threads(1, end_inside, word));
    ON("exec", execl("/proc/self/exe", "puppet", NULL));
    ON("exec-answering", execl("/proc/self/exe", "puppet", "echo 0", NULL));
    ON("busy", pthread_create(&thread, NULL, keep_busy, NULL));
    ON("chatter", start_chatter());
    ON("chatter-pause", pause_micros = atol(word));
    ON("setenv", sprintf(verb, "%ld", count); setenv(word, verb, 1));
    ON("gpu", use_device(0); kernel = kernel_named("tick"); nvtxNameCuStreamA(NULL, "main stream"));
    ON("launch", while (count--) launch(kernel, atoi(word), NULL));
    ON("launch-looked-up", launch_looked_up());
    ON("launch-past-hooks", sim_launch_past_hooks(kernel, 10); RUNTIME_CALL(DEVICE_SYNCHRONIZE, cuCtxSynchronize()));
    ON("launch-captured", launch(kernel, 10, captured));
    ON("sync", CU(cuCtxSynchronize()));
    ON("wait", wait_by(word));
    ON("launcher", pthread_create(&thread, NULL, keep_launching, (void *)atol(word)));
    ON("endless", launch(kernel, 1000000000, new_stream()));
    ON("fault", launch(kernel_named("faulting"), 5, NULL); REQUIRE(cuCtxSynchronize() != CUDA_SUCCESS));
    ON("reset", CU(cuDevicePrimaryCtxReset(0)));
    ON("graph", launch_graph());
    ON("begin-capture", CU(cuStreamBeginCapture(captured = new_stream(), CU_STREAM_CAPTURE_MODE_GLOBAL)));
    ON("end-capture", CU(cuStreamEndCapture(captured, &graph)));
    ON("profiler-start", CU(cuProfilerStart()));
    ON("profiler-stop", CU(cuProfilerStop()));
    ON("unload", dlclose(dlopen(NULL, RTLD_NOW)));
    ON("echo", puts(word); fflush(stdout));
    ON("daemon", if (fork()) exit(0));
    ON("exit", exit(atoi(word)));
    ON("crash", raise(SIGKILL));
    if (!strcmp(verb, "collector")) return find_collector();
    if (!strcmp(verb, "times-blocked")) return times_blocked();
    if (!strcmp(verb, "api-start")) return cutrace_start(name);
    if (!strcmp(verb, "api-stop")) return cutrace_stop();
    if (!strcmp(verb, "api-dump")) return cutrace_dump(name);
    if (!strcmp(verb, "api-flush")) return cutrace_flush();
    REQUIRE(!"the verb is known");
}

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) REQUIRE(obey(argv[i]) == 0);
    for (char line[512]; fgets(line, sizeof line, stdin); fflush(stdout)) printf("%d\n", obey(line));
    return 0;
}
