// A range for each argument, in a domain of the same name, on a thread of the same name.
#include "guest.h"

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        nvtxDomainHandle_t domain = nvtxDomainCreateA(argv[i]);
        nvtxEventAttributes_t event = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                       .messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = argv[i]};
        nvtxDomainRangePushEx(domain, &event);
        nvtxDomainRangePop(domain);
        nvtxNameOsThreadA(gettid(), argv[i]);
    }
}
