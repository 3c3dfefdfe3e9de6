// An allocator that takes a pthread mutex and maps its memory, both of which are hooked. It never frees.
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char *next, *end;

void *malloc(size_t bytes) {
    size_t taken = (bytes + 31) / 16 * 16;
    pthread_mutex_lock(&lock);
    if (taken > end - next) {
        size_t mapped = taken + (1 << 16);
        end = (next = mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)) +
              mapped;
    }
    size_t *block = (size_t *)next;
    next += taken;
    pthread_mutex_unlock(&lock);
    *block = bytes;
    return block + 2;
}

void free(void *block) {}
void *calloc(size_t count, size_t bytes) { return malloc(count * bytes); }

void *realloc(void *old, size_t bytes) {
    size_t kept = old ? ((size_t *)old)[-2] : 0;
    return memcpy(malloc(bytes), old, kept < bytes ? kept : bytes);
}
