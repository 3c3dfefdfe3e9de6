// The least that any tracer could do for a range: read the counter twice, and publish one 32-byte record to a
// shared ring that another process drains. It is a shared library, so that it pays for a call as we do.
#include <stdatomic.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

enum { RECORDS = 1 << 15 };

static struct ring {
    _Alignas(128) _Atomic uint64_t head;
    _Alignas(128) volatile uint64_t checksum;
    uint64_t records[RECORDS][4];
} *ring;

static inline uint64_t counter(void) {
#ifdef __x86_64__
    return __builtin_ia32_rdtsc();
#else
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    return ticks;
#endif
}

void floor_pair(const char *name) {
    uint64_t head = atomic_load_explicit(&ring->head, memory_order_relaxed), *record = ring->records[head % RECORDS];
    record[0] = counter();
    record[1] = (uintptr_t)name;
    record[2] = head;
    record[3] = counter();
    atomic_store_explicit(&ring->head, head + 1, memory_order_release);
}

// The drainer ends with its parent. The writer never waits for it, which can only lower the floor.
void floor_start(void) {
    ring = mmap(NULL, sizeof *ring, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    pid_t parent = getpid();
    if (fork()) return;
    for (uint64_t tail = 0; getppid() == parent; usleep(500)) {
        uint64_t sum = 0, head = atomic_load_explicit(&ring->head, memory_order_acquire);
        for (; tail < head; tail++) sum += ring->records[tail % RECORDS][3];
        ring->checksum += sum;
    }
    _exit(0);
}
