// scenes NAME: one situation that the timing of work must survive.
#include <cuda_profiler_api.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <map>
#include <string>
#include <thread>

#include "check.h"

constexpr long MICROSECOND = 1000, MILLISECOND = 1000000;

__global__ void tick() {}
__global__ void fault(int *nowhere) { *nowhere = 1; }

static cudaStream_t new_stream() {
    cudaStream_t stream;
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

static void queue_work() {
    for (int i = 0; i < 20; i++) spin<<<1, 1>>>(MILLISECOND);
}

// Each kernel lies between its launch and a synchronisation, for three seconds.
static void bracketed() {
    for (int i = 0; i < 300; i++) {
        spin<<<1, 1>>>(100 * MICROSECOND);
        CHECK(cudaDeviceSynchronize());
        usleep(10000);
    }
}

static void flood() {
    cudaStream_t streams[] = {new_stream(), new_stream()};
    for (int i = 0; i < 300000; i++) tick<<<1, 1, 0, streams[i % 2]>>>();
    CHECK(cudaDeviceSynchronize());
}

// The GPU is always half a second behind.
static void deep_queue() {
    for (int i = 0; i < 2000; i++) spin<<<1, 1>>>(MILLISECOND);
    CHECK(cudaDeviceSynchronize());
}

// A capture in the strictest mode stays open across several harvests, while another thread launches.
static void capture() {
    cudaStream_t captured = new_stream(), other = new_stream();
    spin<<<1, 1, 0, captured>>>(1);
    std::atomic<bool> is_capturing = false;
    std::thread launcher([&] {
        while (!is_capturing) usleep(100);
        for (int i = 0; i < 70; i++) tick<<<1, 1, 0, other>>>(), usleep(10000);
    });
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CHECK(cudaStreamBeginCapture(captured, cudaStreamCaptureModeGlobal));
    for (int i = 0; i < 4; i++) spin<<<1, 1, 0, captured>>>(50 * MICROSECOND);
    is_capturing = true;
    launcher.join();
    CHECK(cudaStreamEndCapture(captured, &graph));
    CHECK(cudaGraphInstantiateWithFlags(&executable, graph, 0));
    for (int i = 0; i < 5; i++) CHECK(cudaGraphLaunch(executable, captured));
    CHECK(cudaDeviceSynchronize());
}

static void reset() {
    for (int round = 0; round < 3; round++) {
        void *memory;
        CHECK(cudaMalloc(&memory, 1 << 20));
        queue_work();
        CHECK(cudaDeviceReset());
    }
}

static void faulting() {
    fault<<<1, 1>>>(nullptr);
    puts(cudaGetErrorName(cudaDeviceSynchronize()));
    usleep(300000);
}

// One kernel has finished and one is running, in the same buffer of CUPTI's.
static void stop_while_running() {
    tick<<<1, 1>>>();
    spin<<<1, 1>>>(4000 * MILLISECOND);
    usleep(10000);
    CHECK(cudaProfilerStop());
    CHECK(cudaDeviceSynchronize());
}

// Prints the nanoseconds of a launch in the median batch.
static void cost() {
    cudaStream_t stream = new_stream();
    std::multimap<double, int> batches;
    for (int batch = 0; batch < 201; batch++) {
        CHECK(cudaDeviceSynchronize());
        auto start = std::chrono::steady_clock::now();
        for (int i = 0; i < 200; i++) tick<<<1, 1, 0, stream>>>();
        batches.emplace(
            std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / 200, batch);
    }
    printf("%.0f\n", std::next(batches.begin(), 100)->first);
}

// Three windows of 10, 20 and 30 kernels and a graph, with other work between them.
static void windows() {
    cudaStream_t stream = new_stream();
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    spin<<<1, 1, 0, stream>>>(MILLISECOND);
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiateWithFlags(&executable, graph, 0));
    for (int window = 1; window <= 3; window++) {
        queue_work();
        CHECK(cudaGraphLaunch(executable, stream));
        CHECK(cudaDeviceSynchronize());
        // Long enough for CUPTI to be paused.
        usleep(500000);
        CHECK(cudaProfilerStart());
        for (int i = 0; i < 10 * window; i++) tick<<<1, 1>>>();
        CHECK(cudaGraphLaunch(executable, stream));
        CHECK(cudaProfilerStop());
    }
}

int main(int, char **argv) {
    const std::map<std::string, void (*)()> scenes = {
        {"bracketed", bracketed},
        {"flood", flood},
        {"deep_queue", deep_queue},
        {"capture", capture},
        {"reset", reset},
        {"faulting", faulting},
        {"stop_while_running", stop_while_running},
        {"windows", windows},
        {"cost", cost},
        {"exit", queue_work},
        {"_exit", [] { queue_work(), _exit(0); }},
    };
    scenes.at(argv[1])();
}
