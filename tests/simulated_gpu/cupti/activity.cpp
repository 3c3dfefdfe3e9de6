// Records, in the newest layouts of the headers that this is built against, and the buffers that carry them.
#include <dlfcn.h>
#include <time.h>

#include <atomic>
#include <cstring>
#include <list>
#include <mutex>
#include <set>
#include <vector>

#include "simulated.h"

#if CUPTI_API_VERSION >= 130000
using Kernel = CUpti_ActivityKernel10;
#elif CUPTI_API_VERSION >= 19
using Kernel = CUpti_ActivityKernel9;
#else
using Kernel = CUpti_ActivityKernel8;
#endif
#if CUPTI_API_VERSION >= 26
using Copy = CUpti_ActivityMemcpy6;
using Graph = CUpti_ActivityGraphTrace2;
#else
using Copy = CUpti_ActivityMemcpy5;
using Graph = CUpti_ActivityGraphTrace;
#endif
using PeerCopy = CUpti_ActivityMemcpyPtoP4;
using Memset = CUpti_ActivityMemset4;

namespace {

// A record's two timestamps, which are filled in when its buffer is delivered.
struct Unstamped {
    uint8_t *place;
    uint64_t start, end;
};

struct Buffer {
    uint8_t *memory;
    size_t bytes, used;
    bool is_open;
    std::vector<Unstamped> records;
};

// These are never destroyed, because tracers flush from exit handlers.
std::mutex &buffers_lock = *new std::mutex;
std::list<Buffer> &buffers = *new std::list<Buffer>;
std::set<std::string> &names = *new std::set<std::string>;
std::atomic<bool> is_enabled[CUPTI_ACTIVITY_KIND_COUNT];
std::atomic<size_t> dropped;
CUpti_BuffersCallbackRequestFunc request;
CUpti_BuffersCallbackCompleteFunc complete;
CUpti_TimestampCallbackFunc timestamp_callback;

// From the log's clock to the one on which records are reported.
int64_t clock_offset() {
    uint64_t narrowest = UINT64_MAX, offset = 0, theirs;
    for (int attempt = 0; attempt < 5; attempt++) {
        uint64_t before = sim::now();
        cuptiGetTimestamp(&theirs);
        if (uint64_t width = sim::now() - before; width < narrowest)
            narrowest = width, offset = theirs - before - width / 2;
    }
    return offset;
}

template <class Record> void add(CUpti_ActivityKind kind, Record record, const sim::Run &run) {
    static const long drop = sim::setting("SIM_CUPTI_DROP", 0), untimed = sim::setting("SIM_CUPTI_UNTIMED", 0);
    static long count;
    if (!is_enabled[kind]) return;
    if (++count; drop && count % drop == 0) return (void)dropped++;
    record.kind = kind;
    record.deviceId = run.device, record.contextId = run.context, record.streamId = run.stream;
    record.correlationId = simulated::correlation();
    record.graphId = run.graph;
    std::lock_guard guard(buffers_lock);
    if (buffers.empty() || !buffers.back().is_open || buffers.back().used + sizeof record > buffers.back().bytes) {
        Buffer buffer = {nullptr, 0, 0, true, {}};
        size_t most_records;
        request(&buffer.memory, &buffer.bytes, &most_records);
        if (!buffer.memory) return (void)dropped++;
        buffers.push_back(buffer);
    }
    Buffer &buffer = buffers.back();
    memcpy(buffer.memory + buffer.used, &record, sizeof record);
    if (!untimed || count % untimed)
        buffer.records.push_back({buffer.memory + buffer.used + offsetof(Record, start), run.start, run.end});
    buffer.used += sizeof record;
}

template <class Record> Record node_of(const sim::Run &run) {
    Record record = {};
    record.graphNodeId = run.graph ? (uint64_t)run.graph << 32 | run.node : 0;
    return record;
}

uint8_t memory_kind(const sim::Memory *memory) {
    return !memory              ? CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE
           : memory->device < 0 ? CUPTI_ACTIVITY_MEMORY_KIND_PINNED
                                : CUPTI_ACTIVITY_MEMORY_KIND_DEVICE;
}

void record_copy(const sim::Work &work, const sim::Run &run) {
    const sim::Memory *from = sim::find_memory(work.source), *to = sim::find_memory(work.destination);
    bool is_from_device = from && from->device >= 0, is_to_device = to && to->device >= 0;
    auto describe = [&](auto record, CUpti_ActivityMemcpyKind direction) {
        record.copyKind = direction, record.srcKind = memory_kind(from), record.dstKind = memory_kind(to),
        record.bytes = work.bytes;
        return record;
    };
    if (is_from_device && is_to_device && from->device != to->device) {
        PeerCopy record = describe(node_of<PeerCopy>(run), CUPTI_ACTIVITY_MEMCPY_KIND_PTOP);
        record.srcDeviceId = from->device, record.dstDeviceId = to->device;
        return add(CUPTI_ACTIVITY_KIND_MEMCPY2, record, run);
    }
    const CUpti_ActivityMemcpyKind directions[2][2] = {
        {CUPTI_ACTIVITY_MEMCPY_KIND_HTOH, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD},
        {CUPTI_ACTIVITY_MEMCPY_KIND_DTOH, CUPTI_ACTIVITY_MEMCPY_KIND_DTOD}};
    add(CUPTI_ACTIVITY_KIND_MEMCPY, describe(node_of<Copy>(run), directions[is_from_device][is_to_device]), run);
}

} // namespace

void simulated::record_work(const sim::Work &work, const sim::Run &run) {
    if (run.graph && is_enabled[CUPTI_ACTIVITY_KIND_GRAPH_TRACE]) return;
    if (work.kind == sim::Kind::Copy) return record_copy(work, run);
    if (work.kind == sim::Kind::Memset) {
        Memset record = node_of<Memset>(run);
        record.value = work.value, record.bytes = work.bytes,
        record.memoryKind = memory_kind(sim::find_memory(work.destination));
        return add(CUPTI_ACTIVITY_KIND_MEMSET, record, run);
    }
    Kernel record = node_of<Kernel>(run);
    record.name = names.insert(work.name).first->c_str();
    record.gridX = work.grid[0], record.gridY = work.grid[1], record.gridZ = work.grid[2];
    record.blockX = work.block[0], record.blockY = work.block[1], record.blockZ = work.block[2];
    record.registersPerThread = sim::REGISTERS;
    record.staticSharedMemory = sim::STATIC_SHARED_BYTES, record.dynamicSharedMemory = work.shared_bytes;
    add(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, record, run);
}

void simulated::record_graph(const sim::Run &run) { add(CUPTI_ACTIVITY_KIND_GRAPH_TRACE, Graph{}, run); }

CUptiResult cuptiGetTimestamp(uint64_t *out) {
    timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    static const bool is_old = simulated::version() < 17;
    *out = is_old               ? sim::device_time(0, sim::now())
           : timestamp_callback ? timestamp_callback()
                                : time.tv_sec * 1000000000ull + time.tv_nsec;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc callback) {
    if (simulated::version() < 17) return CUPTI_ERROR_API_NOT_IMPLEMENTED;
    return callback ? timestamp_callback = callback, CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc on_request,
                                           CUpti_BuffersCallbackCompleteFunc on_complete) {
    FAIL_IF_PLANNED();
    return request = on_request, complete = on_complete, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    FAIL_IF_PLANNED();
    if (kind == CUPTI_ACTIVITY_KIND_GRAPH_TRACE && simulated::version() < 18) return CUPTI_ERROR_INVALID_KIND;
    return is_enabled[kind] = true, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) { return is_enabled[kind] = false, CUPTI_SUCCESS; }
CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t *out) {
    return *out = dropped.exchange(0), CUPTI_SUCCESS;
}

// A flush closes every buffer, and keeps back those with running work. Force delivers that work without times.
CUptiResult cuptiActivityFlushAll(uint32_t flags) {
    uint64_t now = sim::now(), offset = clock_offset() - sim::setting("SIM_CUPTI_EARLY", 0);
    std::list<Buffer> delivered;
    {
        std::lock_guard guard(buffers_lock);
        for (auto next = buffers.begin(); next != buffers.end();) {
            auto buffer = next++;
            buffer->is_open = false;
            bool is_running = false;
            for (Unstamped &record : buffer->records) is_running |= record.end > now;
            if (!is_running || flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED)
                delivered.splice(delivered.end(), buffers, buffer);
        }
    }
    auto reported = [&](uint64_t time) {
        return simulated::version() < 17 ? sim::device_time(0, time) : time + offset;
    };
    for (Buffer &buffer : delivered) {
        for (Unstamped &record : buffer.records) {
            uint64_t times[] = {reported(record.start), reported(record.end)};
            if (record.end <= now) memcpy(record.place, times, sizeof times);
        }
        complete(nullptr, 0, buffer.memory, buffer.bytes, buffer.used);
    }
    return CUPTI_SUCCESS;
}

static size_t size_of(const CUpti_Activity *record) {
    switch (record->kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL: return sizeof(Kernel);
    case CUPTI_ACTIVITY_KIND_MEMCPY: return sizeof(Copy);
    case CUPTI_ACTIVITY_KIND_MEMCPY2: return sizeof(PeerCopy);
    case CUPTI_ACTIVITY_KIND_MEMSET: return sizeof(Memset);
    default: return sizeof(Graph);
    }
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t used, CUpti_Activity **record) {
    if (const char *path = getenv("SIM_REAL_CUPTI")) {
        static auto real = (decltype(&cuptiActivityGetNextRecord))dlsym(dlopen(path, RTLD_LAZY), __func__);
        sim::log("cupti real-walk\n");
        return real(buffer, used, record);
    }
    uint8_t *next = *record ? (uint8_t *)*record + size_of(*record) : buffer;
    return next < buffer + used ? *record = (CUpti_Activity *)next, CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}
