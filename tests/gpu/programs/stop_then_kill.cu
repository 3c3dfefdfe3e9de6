// Launches from four threads, stops the profiler, and kills its own collector and then itself.
#include <cuda_profiler_api.h>

#include <thread>
#include <vector>

#include "../../guests/collector.h"
#include "check.h"

__global__ void tick() {}

int main() {
    pid_t collector = find_collector();
    std::vector<std::thread> threads;
    for (int i = 0; i < 4; i++)
        threads.emplace_back([] {
            for (int launch = 0; launch < 1000; launch++) tick<<<1, 1>>>();
        });
    for (std::thread &thread : threads) thread.join();
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaProfilerStop());
    kill(collector, SIGKILL);
    raise(SIGKILL);
}
