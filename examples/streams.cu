// Processes a buffer in chunks, twice: in one stream from pageable memory, and in two streams from pinned memory.
// The trace shows the copies of the second way overlapping its kernels.
#include <nvtx3/nvToolsExt.h>

#include <algorithm>
#include <cstdio>
#include <vector>

constexpr int CHUNKS = 8, CHUNK = 1 << 20, THREADS = 256;
constexpr size_t CHUNK_BYTES = CHUNK * sizeof(float);

static void check(cudaError_t error) {
    if (error == cudaSuccess) return;
    fprintf(stderr, "CUDA failed: %s\n", cudaGetErrorString(error));
    exit(1);
}

__global__ void iterate(float *values) {
    float &value = values[blockIdx.x * blockDim.x + threadIdx.x];
    for (int round = 0; round < 500; round++) value = cosf(value);
}

static void process(const char *name, float *host, float *device, const std::vector<cudaStream_t> &streams) {
    nvtxRangePushA(name);
    for (int chunk = 0; chunk < CHUNKS; chunk++) {
        cudaStream_t stream = streams[chunk % streams.size()];
        float *here = host + chunk * CHUNK, *there = device + chunk * CHUNK;
        check(cudaMemcpyAsync(there, here, CHUNK_BYTES, cudaMemcpyHostToDevice, stream));
        iterate<<<CHUNK / THREADS, THREADS, 0, stream>>>(there);
        check(cudaMemcpyAsync(here, there, CHUNK_BYTES, cudaMemcpyDeviceToHost, stream));
    }
    check(cudaDeviceSynchronize());
    nvtxRangePop();
}

int main() {
    float *device, *pinned;
    check(cudaMalloc(&device, CHUNKS * CHUNK_BYTES));
    check(cudaMallocHost(&pinned, CHUNKS * CHUNK_BYTES));
    std::vector<float> pageable(CHUNKS * CHUNK);
    std::vector<cudaStream_t> streams(2);
    for (cudaStream_t &stream : streams) check(cudaStreamCreate(&stream));

    process("one stream", pageable.data(), device, {streams[0]});
    std::copy(pageable.begin(), pageable.end(), pinned);
    process("two streams", pinned, device, streams);
    printf("cos(x) = x at %.4f\n", pinned[0]);
}
