// Ranges from the payload extension, closed by plain pops.
#include <nvtx3/nvToolsExtPayload.h>

#include "guest.h"

int main(void) {
    struct {
        char flag;
        int count;
        const char *name;
    } fields = {1, 2, "named by its payload"};
    nvtxPayloadSchemaEntry_t entries[] = {
        {.type = NVTX_PAYLOAD_ENTRY_TYPE_CHAR},
        {.type = NVTX_PAYLOAD_ENTRY_TYPE_INT},
        {.type = NVTX_PAYLOAD_ENTRY_TYPE_CSTRING,
         .flags = NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE | NVTX_PAYLOAD_ENTRY_FLAG_POINTER},
    };
    nvtxPayloadSchemaAttr_t schema = {
        .fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NAME | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
                     NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_NUM_ENTRIES,
        .name = "named by its schema",
        .entries = entries,
    };
    nvtxRangePushA("outer");
    for (schema.numEntries = 2; schema.numEntries <= 3; schema.numEntries++) {
        nvtxPayloadData_t payload = {nvtxPayloadSchemaRegister(NULL, &schema), sizeof fields, &fields};
        REQUIRE(nvtxRangePushPayload(NULL, &payload, 1) == 1 && nvtxRangePop() == 1);
    }
    REQUIRE(nvtxRangePop() == 0);
}
