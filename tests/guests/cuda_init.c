#include "cuda_guest.h"

int main(void) { printf("%d", cuInit(0)); }
