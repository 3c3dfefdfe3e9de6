// own_profiler first|later [LIBCUPTI]: uses CUPTI itself, as torch.profiler does, while another thread launches.
// It prints how many of its five kernels CUPTI gave it, at the right time of day. With a path, it goes through dlsym.
#include <cupti.h>
#include <dlfcn.h>
#include <stdatomic.h>
#include <time.h>

#include "cuda_guest.h"

static void *library;
#define CUPTI(function, ...) ((__typeof__(&function))find(#function, function))(__VA_ARGS__)
#pragma weak cuptiSubscribe
#pragma weak cuptiActivityRegisterCallbacks
#pragma weak cuptiActivityEnable
#pragma weak cuptiActivityFlushAll
#pragma weak cuptiActivityGetNextRecord

static void *find(const char *name, void *linked) { return library ? dlsym(library, name) : linked; }

static atomic_int seen, is_done;
static uint8_t *lent[1000];
static int lent_count;

static void on_call(void *user, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data) {}

static void on_request(uint8_t **buffer, size_t *bytes, size_t *records) {
    lent[lent_count++] = *buffer = malloc(*bytes = 1 << 20);
    *records = 0;
}

static void on_complete(CUcontext context, uint32_t stream, uint8_t *buffer, size_t bytes, size_t used) {
    int is_own = 0;
    for (int i = 0; i < lent_count; i++) is_own |= lent[i] == buffer;
    REQUIRE(is_own);
    for (CUpti_Activity *record = NULL; CUPTI(cuptiActivityGetNextRecord, buffer, used, &record) == CUPTI_SUCCESS;) {
        CUpti_ActivityKernel10 *kernel = (void *)record;
        seen += !strcmp(kernel->name, "inside") && labs((long)(kernel->start / 1000000000) - time(NULL)) < 100;
    }
}

static void start_profiler(const char *path) {
    CUpti_SubscriberHandle handle;
    REQUIRE(!path || (library = dlopen(path, RTLD_NOW)));
    REQUIRE(CUPTI(cuptiSubscribe, &handle, on_call, NULL) == CUPTI_SUCCESS);
    REQUIRE(CUPTI(cuptiActivityRegisterCallbacks, on_request, on_complete) == CUPTI_SUCCESS);
    REQUIRE(CUPTI(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) == CUPTI_SUCCESS);
}

static void *launch_meanwhile(void *unused) {
    use_device(0);
    CUfunction kernel = kernel_named("meanwhile");
    CUstream stream = new_stream();
    while (!is_done) launch(kernel, 1, stream), usleep(100);
    return NULL;
}

int main(int argc, char **argv) {
    int is_first = !strcmp(argv[1], "first");
    if (is_first) start_profiler(argv[2]);
    use_device(0);
    pthread_t thread;
    pthread_create(&thread, NULL, launch_meanwhile, NULL);
    for (int i = 0; i < 5; i++) launch(kernel_named("before"), 2000, NULL);
    if (!is_first) start_profiler(argv[2]);
    for (int i = 0; i < 5; i++) launch(kernel_named("inside"), 100, NULL);
    is_done = 1;
    pthread_join(thread, NULL);
    CU(cuCtxSynchronize());
    CUPTI(cuptiActivityFlushAll, 0);
    printf("%d\n", seen);
}
