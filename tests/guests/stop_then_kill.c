// Four threads record and then stay alive. After cuProfilerStop, the guest kills its collector and itself.
#include "collector.h"
#include "cuda_guest.h"

static pthread_barrier_t recorded;

static void *work(void *kernel) {
    use_device(0);
    ranges("work", 50000);
    for (int i = 0; i < 100; i++) launch(kernel, 5, NULL);
    pthread_barrier_wait(&recorded);
    pause();
    return NULL;
}

int main(void) {
    pid_t collector = find_collector();
    use_device(0);
    CUfunction kernel = kernel_named("tick");
    pthread_barrier_init(&recorded, NULL, 5);
    pthread_t thread;
    for (int i = 0; i < 4; i++) pthread_create(&thread, NULL, work, kernel);
    pthread_barrier_wait(&recorded);
    CU(cuCtxSynchronize());
    CU(cuProfilerStop());
    kill(collector, SIGKILL);
    raise(SIGKILL);
}
