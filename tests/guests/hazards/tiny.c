// With no libc at all, so that it can be built for 32-bit x86 anywhere. It exits with 7.
void _start(void) { __asm__ volatile("int $0x80" : : "a"(1), "b"(7)); }
