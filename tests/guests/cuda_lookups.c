// Loads the driver locally, and reaches it by dlsym and by both forms of cuGetProcAddress.
#include <dlfcn.h>

#include "cuda_guest.h"

typedef CUresult (*Getter)(const char *, void **, int, cuuint64_t, CUdriverProcAddressQueryResult *);
typedef CUresult (*OldGetter)(const char *, void **, int, cuuint64_t);
typedef CUresult (*Unary)(void *);

static void *get(Getter getter, const char *name, int version, int flags) {
    void *address;
    CU(getter(name, &address, version, flags, NULL));
    return address;
}

int main(int argc, char **argv) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL), *address;
    REQUIRE(driver);
    if (argc > 1 && !strcmp(argv[1], "only-load")) return 0;
    if (((CUresult (*)(unsigned))dlsym(driver, "cuInit"))(0)) return 0;
    REQUIRE(!dlsym(driver, "cuMemcpyAtoA_v2") && dlerror());

    // Like the CUDA runtime, it asks the getter for itself.
    Getter getter = get(dlsym(driver, "cuGetProcAddress_v2"), "cuGetProcAddress", 13000, 0);
    OldGetter old_getter = get(getter, "cuGetProcAddress", 11080, 0);
    REQUIRE(!get(getter, "cuNothing", 13000, 0) && getter("", NULL, 13000, 0, NULL) == CUDA_SUCCESS);

    CUcontext context;
    CU(((CUresult (*)(CUcontext *, unsigned, CUdevice))get(getter, "cuCtxCreate", 11000, 0))(&context, 0, 0));
    CU(((CUresult (*)(CUcontext *, void *, unsigned, CUdevice))get(getter, "cuCtxCreate", 13000, 0))(&context, NULL, 0,
                                                                                                     0));
    CU(((CUresult (*)(void))get(getter, "cuCtxSynchronize", 12000, 0))());
    CU(((Unary)get(getter, "cuCtxSynchronize", 13000, 0))(context));
    for (int flags = 1; flags <= 2; flags++) {
        CU(((Unary)dlsym(driver, flags == 1 ? "cuStreamSynchronize" : "cuStreamSynchronize_ptsz"))(NULL));
        CU(((Unary)get(getter, "cuStreamSynchronize", 13000, flags))(NULL));
        CU(old_getter("cuStreamSynchronize", &address, 11080, flags));
        CU(((Unary)address)(NULL));
    }
    if (argc > 1) REQUIRE(((CUresult (*)(void))get(getter, "cuLaunchKernel", 99000, 0))() == CUDA_ERROR_NOT_SUPPORTED);
}
