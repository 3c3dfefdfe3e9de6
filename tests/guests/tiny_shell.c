// Stands in for `sh -c 'exec PROGRAM $1...'`, and for `true`, on a platform of which there is nothing but glibc.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc < 3) return 0;
    char *words[32] = {0}, **next = words;
    for (char *word = strtok(argv[2], " "); word; word = strtok(NULL, " "))
        if (strcmp(word, "exec")) *next++ = *word == '$' ? argv[3 + atoi(word + 1)] : word;
    execv(words[0], words);
    return 127;
}
