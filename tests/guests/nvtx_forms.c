// Every form of NVTX call, once. With -DLEGACY it uses libnvToolsExt instead of the header-only library.
#ifdef LEGACY
#include <nvToolsExtCuda.h>
#else
#include <nvtx3/nvToolsExtCuda.h>
#endif
#include <assert.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EVENT(...)                                                                                                     \
    (&(nvtxEventAttributes_t){.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE, __VA_ARGS__})
#define ASCII(text) .messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = text
#define PAYLOAD(type, field, value) .payloadType = NVTX_PAYLOAD_TYPE_##type, .payload.field = value

static void *end_elsewhere(void *id) {
    nvtxNameOsThreadW(syscall(SYS_gettid), L"wörker");
    nvtxRangeEnd(*(nvtxRangeId_t *)id);
    return NULL;
}

int main(void) {
    nvtxNameOsThreadA(pthread_self(), "main thread");
    nvtxNameCategoryA(3, "three");
    nvtxNameCuStreamA((CUstream)0x1000, "copies");
    nvtxNameCuStreamW((CUstream)0x2000, L"kernels");

    nvtxMarkA("mark A");
    nvtxMarkW(L"mark W ✓😀");
    nvtxMarkEx(EVENT(ASCII("colour"), .category = 3, .colorType = NVTX_COLOR_ARGB, .color = 0xff00ff00));
    nvtxMarkEx(EVENT(ASCII("u64"), PAYLOAD(UNSIGNED_INT64, ullValue, 1ull << 40)));
    nvtxMarkEx(EVENT(ASCII("i64"), PAYLOAD(INT64, llValue, -5)));
    nvtxMarkEx(EVENT(ASCII("f64"), PAYLOAD(DOUBLE, dValue, 2.5)));
    nvtxMarkEx(EVENT(ASCII("u32"), PAYLOAD(UNSIGNED_INT32, uiValue, 0)));
    nvtxMarkEx(EVENT(ASCII("i32"), PAYLOAD(INT32, iValue, -7)));
    nvtxMarkEx(EVENT(ASCII("f32"), PAYLOAD(FLOAT, fValue, 0.25)));

    nvtxDomainHandle_t domain = nvtxDomainCreateA("io"), wide = nvtxDomainCreateW(L"größe");
    nvtxDomainNameCategoryW(domain, 4, L"four");
    assert(nvtxRangePushA("push A") == 0);
    assert(nvtxRangePushW(L"push W") == 1);
    assert(nvtxDomainRangePushEx(domain, EVENT(ASCII("in domain"))) == 0);
    assert(nvtxRangePushEx(EVENT(.messageType = NVTX_MESSAGE_TYPE_UNICODE, .message.unicode = L"push Ex")) == 2);
    for (int depth = 2; depth >= 0; depth--) assert(nvtxRangePop() == depth);
    assert(nvtxDomainRangePop(domain) == 0);

    nvtxStringHandle_t registered[] = {nvtxDomainRegisterStringA(wide, "registered A"),
                                       nvtxDomainRegisterStringW(wide, L"registered W")};
    nvtxDomainMarkEx(wide, EVENT(.messageType = NVTX_MESSAGE_TYPE_REGISTERED, .message.registered = registered[0]));
    nvtxDomainRangeEnd(wide, nvtxDomainRangeStartEx(wide, EVENT(.messageType = NVTX_MESSAGE_TYPE_REGISTERED,
                                                                .message.registered = registered[1])));
    nvtxRangeEnd(nvtxRangeStartW(L"start W"));
    nvtxRangeEnd(nvtxRangeStartEx(EVENT(ASCII("start Ex"))));

    nvtxRangeId_t crossing = nvtxRangeStartA("start A");
    pthread_t thread;
    pthread_create(&thread, NULL, end_elsewhere, &crossing);
    pthread_join(thread, NULL);
    nvtxRangeStartA("never ended");
    nvtxDomainDestroy(domain);
}
