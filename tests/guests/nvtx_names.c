// Names that a cache could get wrong.
#include "guest.h"

int main(void) {
    static char buffer[1 << 20];
    nvtxDomainHandle_t domain = nvtxDomainCreateA("d");
    nvtxEventAttributes_t event = {NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE, .messageType = NVTX_MESSAGE_TYPE_ASCII,
                                   .message.ascii = buffer};
    for (int round = 0; round < 2; round++)
        for (int i = 0; i < 5000; i++) {
            // Some are long enough to fill the cache before its numbers run out.
            sprintf(buffer, "%0*d", i % 10 ? 1 : 3000, i);
            nvtxDomainRangePushEx(domain, &event);
            nvtxDomainRangePop(domain);
            ranges(buffer, 1);
        }
    ranges(NULL, 1);
    ranges("", 1);
    memset(buffer, 'x', sizeof buffer - 1);
    ranges(buffer, 2);
    REQUIRE(nvtxRangePop() < 0 && nvtxRangePushA("still right") == 0 && nvtxRangePop() == 0);
}
