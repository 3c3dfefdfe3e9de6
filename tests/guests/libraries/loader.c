// Probes for libraries that it lacks, and then opens each plugin and each library among its arguments.
#include <dlfcn.h>

#include "../cuda_guest.h"
#include "calls.h"

extern int MPI_Init(void *, void *) __attribute__((weak));
#pragma weak ncclAllReduce

int main(int argc, char **argv) {
    REQUIRE(!MPI_Init && !ncclAllReduce && !dlsym(RTLD_DEFAULT, "glXSwapBuffers") && dlerror());
    use_device(0);
    for (int i = 1; i < argc; i++) {
        void *object = dlopen(argv[i], RTLD_LAZY | (i == 1 && getenv("GLOBAL") ? RTLD_GLOBAL : RTLD_DEEPBIND));
        int (*work)(void) = dlsym(object, "work");
        REQUIRE(object && !work == !!dlerror());
        printf("%d ",
               work ? work()
                    : ((typeof(&cublasGemmStridedBatchedEx))dlsym(object, "cublasGemmStridedBatchedEx"))(ONE_TO_23));
        if (i == 2) dlclose(object);
    }
    CU(cuCtxSynchronize());
}
