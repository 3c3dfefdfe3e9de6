// cuGetProcAddress, which gives one name different entry points by version and flavour.
#include "model.h"

static std::map<std::string, void *> &entry_points() {
    static std::map<std::string, void *> all;
    return all;
}

bool sim::add_entry_point(const char *name, void *address) { return entry_points().emplace(name, address).second; }

// From cudaTypedefs.h. Those that are not listed are older than any version that can be asked for.
static const std::map<std::string, int> INTRODUCED = {
    {"cuCtxCreate_v3", 11040},    {"cuCtxCreate_v4", 12050},        {"cuGetProcAddress_v2", 12000},
    {"cuCtxGetDevice_v2", 13000}, {"cuCtxSynchronize_v2", 13000},   {"cuFuncGetName", 12030},
    {"cuKernelGetName", 12030},   {"cuMemcpyBatchAsync_v2", 13000},
};

static CUresult unhookable_launch() { return CUDA_ERROR_NOT_SUPPORTED; }

static void *find(const std::string &name, int version, cuuint64_t flags) {
    // A driver from the future has a form of this that no tracer knows yet.
    if (name == "cuLaunchKernel" && version >= 99000) return (void *)unhookable_launch;
    bool is_per_thread = flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    for (const char *revision : {"_v4", "_v3", "_v2", ""}) {
        auto introduced = INTRODUCED.find(name + revision);
        if (introduced != INTRODUCED.end() && introduced->second > version) continue;
        for (const char *flavour : {"_ptsz", "_ptds", ""}) {
            auto found = entry_points().find(name + revision + flavour);
            if (found != entry_points().end() && (is_per_thread || !*flavour)) return found->second;
        }
    }
    return nullptr;
}

API(cuGetProcAddress, (const char *name, void **out, int version, cuuint64_t flags), (name, out, version, flags)) {
    *out = find(name, version, flags);
    return *out ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

API(cuGetProcAddress_v2,
    (const char *name, void **out, int version, cuuint64_t flags, CUdriverProcAddressQueryResult *status),
    (name, out, version, flags, status)) {
    void *address = find(name, version, flags);
    if (out) *out = address;
    if (status) *status = address ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}
