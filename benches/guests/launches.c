// A library for Python, which launches as PyTorch does: from C, with Python's frames above.
#include "../../tests/guests/cuda_guest.h"

// With 0, it waits for the GPU.
void launch_many(int count) {
    static CUfunction kernel;
    if (!kernel) use_device(0), kernel = kernel_named("tick");
    if (!count) CU(cuCtxSynchronize());
    for (int i = 0; i < count; i++) launch(kernel, 1, NULL);
}
