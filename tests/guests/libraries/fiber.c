// Calls the libraries just below a guard page, and then with their arguments at every place in a page.
#include <sys/mman.h>
#include <ucontext.h>

#include "../cuda_guest.h"
#include "calls.h"

enum { STACK_BYTES = 1 << 20 };

static void with_few_arguments(void) { printf("%d", cudnnBatchNormalizationForwardTraining(1, 0.5, 2, 1e-5)); }
static void with_many(void) { printf("%d", cublasGemmStridedBatchedEx(ONE_TO_23)); }

static void run_on(char *stack, size_t bytes, void (*work)(void)) {
    ucontext_t back, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = bytes}, fiber.uc_link = &back;
    makecontext(&fiber, work, 0);
    swapcontext(&back, &fiber);
}

int main(void) {
    use_device(0);
    char *stack = mmap(NULL, 2 * STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(stack, STACK_BYTES, PROT_READ | PROT_WRITE);
    run_on(stack, STACK_BYTES, with_few_arguments);
    for (int i = 0; i < 512; i++) run_on(stack, STACK_BYTES - 16 * i, with_many);
    CU(cuCtxSynchronize());
}
