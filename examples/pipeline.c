// A small training pipeline with no GPU: two loaders feed a trainer, and a child process saves a checkpoint.
// The loaders are too slow, which the trace shows as time in "wait for batch".
#define _GNU_SOURCE
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LOADERS = 2, STEPS = 20 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t batch_is_ready = PTHREAD_COND_INITIALIZER;
static int ready_batches;

static void *load_batches(void *name) {
    pthread_setname_np(pthread_self(), name);
    for (int batch = 0; batch < STEPS / LOADERS; batch++) {
        nvtxRangePushA("load batch");
        usleep(20000);
        nvtxRangePop();

        pthread_mutex_lock(&lock);
        ready_batches++;
        pthread_cond_signal(&batch_is_ready);
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

static void wait_for_batch(void) {
    nvtxRangePushA("wait for batch");
    pthread_mutex_lock(&lock);
    while (ready_batches == 0) pthread_cond_wait(&batch_is_ready, &lock);
    ready_batches--;
    pthread_mutex_unlock(&lock);
    nvtxRangePop();
}

static double train(double weight) {
    nvtxRangePushA("train");
    for (int i = 0; i < 500000; i++) weight += (1 - weight) * 1e-7;
    nvtxRangePop();
    return weight;
}

static void save_in_a_child(double weight) {
    if (fork() == 0) {
        nvtxRangePushA("save checkpoint");
        FILE *file = tmpfile();
        if (!file || fwrite(&weight, sizeof weight, 1, file) != 1 || fflush(file) || fsync(fileno(file))) _exit(1);
        nvtxRangePop();
        _exit(0);
    }
    wait(NULL);
}

int main(void) {
    static char names[LOADERS][16] = {"loader 0", "loader 1"};
    pthread_t loaders[LOADERS];
    for (int i = 0; i < LOADERS; i++) pthread_create(&loaders[i], NULL, load_batches, names[i]);

    double weight = 0;
    nvtxRangeId_t epoch = nvtxRangeStartA("epoch");
    for (int step = 0; step < STEPS; step++) {
        wait_for_batch();
        weight = train(weight);
    }
    nvtxRangeEnd(epoch);

    for (int i = 0; i < LOADERS; i++) pthread_join(loaders[i], NULL);
    save_in_a_child(weight);
    printf("trained for %d steps; the weight is %.4f\n", STEPS, weight);
    return 0;
}
