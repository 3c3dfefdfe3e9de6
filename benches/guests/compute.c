// Sorts, with nothing else to do. Prints the seconds that this took.
#include <stdio.h>
#include <stdlib.h>

#include "turns.h"

static int by_value(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

int main(void) {
    static int values[10000];
    long start = now();
    for (int round = 0; round < 100; round++) {
        for (int i = 0; i < 10000; i++) values[i] = rand();
        qsort(values, 10000, sizeof *values, by_value);
    }
    printf("%f\n", (now() - start) * 1e-9);
}
