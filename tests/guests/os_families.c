// One call of each family. Built with fortification and large files, it uses their aliases instead.
#include <linux/futex.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "guest.h"

static void *name_itself(void *name) {
    pthread_setname_np(pthread_self(), name);
    return NULL;
}

int main(int argc, char **argv) {
    (void)argv;
    // Sizes that the compiler cannot know keep the fortified checks.
    size_t one = argc;
    char buffer[8];
    int file = open("file", O_CREAT | O_RDWR, 0640), pair[2], word = 0;
    REQUIRE(write(file, "abc", 3) == 3 && pread(file, buffer, one, 1) == 1 && *buffer == 'b');
    REQUIRE(read(open("file", argc - 1), buffer, one) == 1 && *buffer == 'a');
    REQUIRE(fcntl(file, F_DUPFD, 100) == 100 && munmap(mmap(NULL, 3, PROT_READ, MAP_SHARED, file, 0), 3) == 0);
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0 && send(pair[0], "xy", 2, 0) == 2);
    struct pollfd waited[] = {{pair[1], POLLIN, 0}};
    REQUIRE(poll(waited, one, 0) == 1 && ioctl(pair[1], FIONREAD, &word) == 0 && word == 2);
    REQUIRE(recv(pair[1], buffer, one, 0) == 1);
    REQUIRE(epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, 1) == 0);
    REQUIRE(syscall(SYS_futex, &word, FUTEX_WAIT, 0, NULL) == -1 && errno == EAGAIN && syscall(SYS_getpid) == getpid());

    struct timespec past = {0, 1};
    sem_t semaphore;
    REQUIRE(sem_init(&semaphore, 0, 0) == 0 && sem_timedwait(&semaphore, &past) == -1 && errno == ETIMEDOUT);
    pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
    REQUIRE(pthread_mutex_lock(&mutex) == 0 && pthread_mutex_lock(&mutex) == EDEADLK);
    REQUIRE(pthread_cond_timedwait(&condition, &mutex, &past) == ETIMEDOUT);
    REQUIRE(pthread_rwlock_wrlock(&rwlock) == 0 && pthread_rwlock_rdlock(&rwlock) == EDEADLK);
    on_threads(1, name_itself, "helper");

    errno = 12345;
    REQUIRE(usleep(20000) == 0 && errno == 12345);
}
