// A rank, whose number is in RANK. In the ninth step, rank 1 does as its argument says: `absent` or `other`.
// With LIBRARY, this is what stands in for MPI: only the first eight collectives end.
#include <semaphore.h>

#include "../guest.h"

enum { STEPS = 8 };

int MPI_Allreduce(void *from, void *to, int count, long type, long operation, long communicator);
int MPI_Barrier(long communicator);

#ifdef LIBRARY
int MPI_Barrier(long communicator) {
    for (;;) usleep(10000);
}

int MPI_Allreduce(void *from, void *to, int count, long type, long operation, long communicator) {
    static int calls;
    while (calls == STEPS) usleep(10000);
    return calls++, 0;
}
#else
int main(int argc, char **argv) {
    sem_t shard;
    sem_init(&shard, 0, 0);
    for (int step = 0;; step++) {
        if (step == STEPS) puts("ready"), fflush(stdout);
        if (step == STEPS && !strcmp(getenv("RANK"), "1")) strcmp(argv[1], "other") ? sem_wait(&shard) : MPI_Barrier(0);
        MPI_Allreduce(NULL, NULL, 0, 0, 0, 0);
    }
}
#endif
