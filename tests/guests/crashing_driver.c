// A libcuda.so.1 that crashes as it starts.
int cuInit(unsigned flags) { return *(volatile int *)(long)flags; }
