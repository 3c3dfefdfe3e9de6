// Sorts, with nothing else to do.
#include <stdlib.h>

static int by_value(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

int main(void) {
    static int values[10000];
    for (int round = 0; round < 300; round++) {
        for (int i = 0; i < 10000; i++) values[i] = rand();
        qsort(values, 10000, sizeof *values, by_value);
    }
}
