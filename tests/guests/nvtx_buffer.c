// Names in one buffer that differ from the one before in a single byte, or only in their length.
#include <sys/mman.h>

#include "guest.h"

enum { LONGEST = 40 };

int main(void) {
    long page = sysconf(_SC_PAGESIZE);
    char *buffer = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int len = 1; len <= LONGEST; len++) {
        buffer[len - 1] = 'a';
        for (int at = 0; at < len; at++) {
            ranges(buffer, 2);
            buffer[at] = 'b';
            ranges(buffer, 1);
            buffer[at] = 'a';
        }
        ranges(buffer, 1);
    }
    for (int len = LONGEST - 1; len > 0; len--) buffer[len] = 0, ranges(buffer, 1);

    // The second page goes, and the name that is left is shorter than the one that was there.
    char *last_bytes = strcpy(buffer + page - 3, "across two pages");
    ranges(last_bytes, 2);
    REQUIRE(munmap(buffer + page, page) == 0);
    ranges(strcpy(last_bytes, "ac"), 2);
}
