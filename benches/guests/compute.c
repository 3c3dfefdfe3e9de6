// Sorts, with nothing else to do. Prints the time before and after.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static int by_value(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

static void print_time(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    printf("%ld.%09ld\n", now.tv_sec, now.tv_nsec);
}

int main(void) {
    static int values[10000];
    print_time();
    for (int round = 0; round < 300; round++) {
        for (int i = 0; i < 10000; i++) values[i] = rand();
        qsort(values, 10000, sizeof *values, by_value);
    }
    print_time();
}
