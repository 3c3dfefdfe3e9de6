// Entry points that clients insist on finding, and that the model has nothing for.
#include "model.h"

// The assembler name spares us each signature.
#define UNSUPPORTED(symbol)                                                                                            \
    extern "C" CUresult symbol##_stub() __asm__(#symbol);                                                              \
    extern "C" CUresult symbol##_stub() {                                                                              \
        sim::Call call(#symbol, false);                                                                                \
        return call.end(CUDA_ERROR_NOT_SUPPORTED);                                                                     \
    }                                                                                                                  \
    static bool symbol##_is_added = sim::add_entry_point(#symbol, (void *)&symbol##_stub);

UNSUPPORTED(cuCtxGetStreamPriorityRange)
UNSUPPORTED(cuGraphNodeSetParams)
UNSUPPORTED(cuGreenCtxCreate)
UNSUPPORTED(cuGreenCtxDestroy)
UNSUPPORTED(cuCtxFromGreenCtx)
UNSUPPORTED(cuDevResourceGenerateDesc)
UNSUPPORTED(cuGreenCtxStreamCreate)
UNSUPPORTED(cuIpcOpenEventHandle)
UNSUPPORTED(cuMemPoolSetAccess)
UNSUPPORTED(cuMemPoolDestroy)
UNSUPPORTED(cuMemPoolCreate)
UNSUPPORTED(cuDeviceGetMemPool)
UNSUPPORTED(cuMemPoolImportFromShareableHandle)
UNSUPPORTED(cuMemAllocFromPoolAsync)
UNSUPPORTED(cuMemFreeAsync)
UNSUPPORTED(cuMemPoolImportPointer)
UNSUPPORTED(cuLibraryLoadFromFile)
UNSUPPORTED(cuGraphDestroy)
UNSUPPORTED(cuGraphInstantiateWithParams)
UNSUPPORTED(cuGraphExecUpdate_v2)
UNSUPPORTED(cuGraphExecDestroy)
UNSUPPORTED(cuUserObjectCreate)
UNSUPPORTED(cuUserObjectRelease)
UNSUPPORTED(cuGraphRetainUserObject)
UNSUPPORTED(cuGraphReleaseUserObject)
UNSUPPORTED(cuGraphNodeFindInClone)
UNSUPPORTED(cuGraphChildGraphNodeGetGraph)
UNSUPPORTED(cuLinkDestroy)
UNSUPPORTED(cuGraphicsUnmapResources)
UNSUPPORTED(cuGraphicsUnregisterResource)
UNSUPPORTED(cuArray3DCreate_v2)
UNSUPPORTED(cuArrayDestroy)
UNSUPPORTED(cuMipmappedArrayCreate)
UNSUPPORTED(cuMipmappedArrayDestroy)
UNSUPPORTED(cuMipmappedArrayGetLevel)
UNSUPPORTED(cuTexObjectCreate)
UNSUPPORTED(cuTexObjectDestroy)
UNSUPPORTED(cuSurfObjectCreate)
UNSUPPORTED(cuSurfObjectDestroy)
UNSUPPORTED(cuMemAddressReserve)
UNSUPPORTED(cuMemAddressFree)
UNSUPPORTED(cuMemSetAccess)
UNSUPPORTED(cuMemImportFromShareableHandle)
UNSUPPORTED(cuLaunchHostFunc)
