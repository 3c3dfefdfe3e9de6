// The clock, the queues and the log.
#include "model.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <algorithm>
#include <cstdarg>
#include <random>

namespace sim {

constexpr uint64_t LAUNCH_LATENCY_NANOS = 3000, JITTER_NANOS = 2000, GAP_BETWEEN_WORK_NANOS = 1000;

std::mutex state_lock;
bool is_initialised;
std::vector<int> visible_devices;
std::map<const char *, Memory> allocations;
std::vector<CUcontext> contexts;
thread_local std::vector<CUcontext> context_stack;
thread_local CUstreamCaptureMode thread_capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
static thread_local bool call_is_per_thread;

uint64_t now() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC_RAW, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

long setting(const char *name, long otherwise) {
    const char *value = getenv(name);
    return value ? atol(value) : otherwise;
}

void log(const char *format, ...) {
    static int file = getenv("SIM_LOG") ? open(getenv("SIM_LOG"), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644) : -1;
    if (file < 0) return;
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    int len = vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    // Unbuffered, so that a killed guest's log is whole, and raw, so that the tracer does not see it.
    syscall(SYS_write, file, line, std::min<size_t>(len, sizeof line));
}

unsigned next_id() {
    static unsigned last;
    return ++last;
}

Call::Call(const char *name, bool is_per_thread) : name(name) {
    log("call %s\n", name);
    call_is_per_thread = is_per_thread;
    state_lock.lock();
}

Call::~Call() { state_lock.unlock(); }

CUcontext current_context() {
    CUcontext context = context_stack.empty() ? nullptr : context_stack.back();
    return context && context->is_alive ? context : nullptr;
}

CUstream create_stream(CUcontext context, bool is_blocking) {
    return context->streams.emplace_back(new CUstream_st{context, next_id(), is_blocking});
}

CUstream resolve(CUstream stream) {
    if (stream > CU_STREAM_PER_THREAD) return stream->context->is_alive ? stream : nullptr;
    CUcontext context = current_context();
    if (!context) return nullptr;
    if (stream == CU_STREAM_LEGACY || (!stream && !call_is_per_thread)) return context->streams[0];
    static thread_local std::map<unsigned, CUstream> per_thread;
    CUstream &own = per_thread[context->id];
    return own ? own : own = create_stream(context, true);
}

const Memory *find_memory(const void *address) {
    auto after = allocations.upper_bound((const char *)address);
    if (after == allocations.begin()) return nullptr;
    auto &[start, memory] = *--after;
    return address < start + memory.bytes ? &memory : nullptr;
}

uint64_t next_free(CUstream stream) {
    static std::mt19937 jitter(setting("SIM_SEED", 1));
    uint64_t time = now() + LAUNCH_LATENCY_NANOS + jitter() % JITTER_NANOS;
    CUstream legacy = stream->context->streams[0];
    for (CUstream other : stream->context->streams) {
        bool is_ordered =
            other == stream || (other->is_blocking && stream->is_blocking && (stream == legacy || other == legacy));
        if (is_ordered) time = std::max(time, other->busy_until + GAP_BETWEEN_WORK_NANOS);
    }
    return time;
}

void run(const Work &work, CUstream stream, unsigned graph, unsigned node) {
    uint64_t start = next_free(stream), end = start + work.nanos;
    stream->busy_until = end;
    const char *kinds[] = {"kernel", "copy", "memset"};
    log("work %s %s %d %d %lu %lu %u %u\n", kinds[(int)work.kind], work.name.empty() ? "-" : work.name.c_str(),
        getpid(), stream->context->device, start, end, graph, node);
}

CUresult submit(const Work &work, CUstream stream) {
    if (!(stream = resolve(stream))) return CUDA_ERROR_INVALID_CONTEXT;
    if (stream->capture_is_broken) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    stream->capture ? stream->capture->nodes.push_back(work) : run(work, stream);
    return CUDA_SUCCESS;
}

void wait_until(uint64_t time) {
    state_lock.unlock();
    // Like the real driver, it spins when the end is near.
    for (uint64_t current; (current = now()) < time;) {
        timespec rest = {0, 100000};
        if (time - current > 300000) syscall(SYS_nanosleep, &rest, nullptr);
    }
    state_lock.lock();
}

CUresult forbid_during_capture() {
    CUresult result = CUDA_SUCCESS;
    if (thread_capture_mode != CU_STREAM_CAPTURE_MODE_GLOBAL) return result;
    for (CUcontext context : contexts)
        for (CUstream stream : context->streams)
            if (stream->capture && stream->capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL) {
                stream->capture_is_broken = true;
                result = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
            }
    return result;
}

} // namespace sim
