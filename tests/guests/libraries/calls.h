#pragma once
#include <stddef.h>

#define LONGS_23                                                                                                       \
    long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k, long l, long m, long n,    \
        long o, long p, long q, long r, long s, long t, long u, long v, long w
#define ONE_TO_23 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23

int cublasGemmStridedBatchedEx(LONGS_23);
int cudnnBatchNormalizationForwardTraining(long a, double factor, long b, double epsilon);
int ncclAllReduce(void *from, void *to, size_t count, int type, int operation, long comm, void *stream);

typedef struct {
    char bytes[128];
} UniqueId;

int ncclCommInitRank(long *out, int size, UniqueId id, int rank);
