#pragma once
#include <cstdio>
#include <cstdlib>

#define CHECK(call)                                                                                                    \
    do {                                                                                                               \
        if (int error = (call)) {                                                                                      \
            fprintf(stderr, "line %d: %s failed with %d\n", __LINE__, #call, error);                                   \
            exit(1);                                                                                                   \
        }                                                                                                              \
    } while (0)
