// A rank of two pairs. The argument is its number. With LIBRARY, this is what stands in for NCCL.
#include "../guest.h"

typedef struct {
    char bytes[128];
} UniqueId;

int ncclCommInitRank(void **out, int size, UniqueId id, int rank);
int ncclCommSplit(void *parent, int colour, int key, void **out, void *settings);
int ncclAllReduce(void *from, void *to, size_t count, int type, int operation, void *communicator, void *stream);

#ifdef LIBRARY
int ncclCommInitRank(void **out, int size, UniqueId id, int rank) {
    REQUIRE(size == 4 && id.bytes[0] == 'j' && id.bytes[127] == 'z' && rank < 4);
    return *out = (char *)malloc(8) + rank, 0;
}

int ncclCommSplit(void *parent, int colour, int key, void **out, void *settings) { return *out = malloc(8), 0; }
int ncclAllReduce(void *from, void *to, size_t count, int type, int operation, void *communicator, void *stream) {
    return 0;
}
#else
int main(int argc, char **argv) {
    int rank = atoi(argv[1]);
    void *world, *pair;
    REQUIRE(ncclCommInitRank(&world, 4, (UniqueId){{[0] = 'j', [127] = 'z'}}, rank) == 0);
    REQUIRE(ncclCommSplit(world, rank / 2, rank, &pair, NULL) == 0);
    return ncclAllReduce(NULL, NULL, 4, 0, 0, world, NULL) || ncclAllReduce(NULL, NULL, 2, 0, 0, pair, NULL);
}
#endif
