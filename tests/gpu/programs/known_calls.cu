// Makes a known number of each kind of call through the CUDA runtime.
#include <cuda_profiler_api.h>
#include <nvtx3/nvToolsExtCudaRt.h>

#include "check.h"

constexpr int COUNT = 1024;

__device__ int place() {
    return (blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x * blockDim.y + threadIdx.y * blockDim.x + threadIdx.x;
}

__global__ void scale(float *values, float factor) { values[place()] *= factor; }
template <class T> __global__ void add(float *values, T amount) { values[place()] += amount; }
__global__ void extended(float *values) { values[place()] -= 1; }

int main() {
    static float host[COUNT];
    for (int i = 0; i < COUNT; i++) host[i] = i;
    float *device, *other, *pinned;
    CHECK(cudaMalloc(&device, sizeof host));
    CHECK(cudaMalloc(&other, sizeof host));
    CHECK(cudaMallocHost(&pinned, sizeof host));
    cudaStream_t stream;
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    nvtxNameCudaStreamA(stream, "side stream");
    CHECK(cudaProfilerStart());

    CHECK(cudaMemcpy(device, host, sizeof host, cudaMemcpyHostToDevice));
    CHECK(cudaMemset(other, 7, 3000));
    CHECK(cudaMemcpy(other, device, 2048, cudaMemcpyDefault));
    CHECK(cudaMemcpyAsync(other, pinned, 1024, cudaMemcpyDefault, stream));
    CHECK(cudaMemcpy2D(pinned + 512, 128, device, 256, 64, 8, cudaMemcpyDeviceToHost));
    cudaArray_t array;
    cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
    CHECK(cudaMallocArray(&array, &format, 32, 4));
    CHECK(cudaMemcpy2DToArray(array, 0, 0, host, 128, 128, 4, cudaMemcpyHostToDevice));

    for (int step = 0; step < 10; step++) {
        nvtxRangePushA("step");
        for (int i = 0; i < 10; i++) scale<<<dim3(4, 2), dim3(32, 4), 256>>>(device, 1.01f);
        CHECK(cudaDeviceSynchronize());
        nvtxRangePop();
    }

    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int i = 0; i < 5; i++) add<<<4, 256, 0, stream>>>(device, i);
    CHECK(cudaStreamEndCapture(stream, &graph));
    CHECK(cudaGraphInstantiateWithFlags(&executable, graph, 0));
    for (int i = 0; i < 3; i++) CHECK(cudaGraphLaunch(executable, stream));

    cudaLaunchConfig_t config = {};
    config.gridDim = 4;
    config.blockDim = 256;
    config.stream = stream;
    CHECK(cudaLaunchKernelEx(&config, extended, device));
    CHECK(cudaStreamSynchronize(stream));
    CHECK(cudaMemcpy(host, device, sizeof host, cudaMemcpyDeviceToHost));
    CHECK(cudaProfilerStop());
    CHECK(cudaFree(other));

    double sum = 0;
    for (float value : host) sum += value;
    printf("%.1f\n", sum);
}
