// A preload under which no thread can start, as at a container's limit on pids.
#include <errno.h>
#include <pthread.h>

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *argument) {
    return EAGAIN;
}
