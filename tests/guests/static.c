// Linked statically, it has no loader to preload anything.
#include <stdio.h>

int main(void) { puts("ran"); }
