// A program that captures its own third step, with include/cutrace.h. Untraced, the calls do nothing.
//
//     make target/examples/control
//     cutrace profile --start-later=true target/examples/control
//
// Linked with -ltrace, it needs no launcher and no preload:
//
//     make target/examples/control-linked
//     CUTRACE_OPTIONS=--start-later=true target/examples/control-linked
#include <cutrace.h>
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <unistd.h>

static void step(void) {
    nvtxRangePushA("step");
    usleep(10000);
    nvtxRangePop();
}

int main(void) {
    step();
    step();
    int is_capturing = cutrace_start("third-step") == CUTRACE_OK;
    step();
    if (is_capturing) cutrace_stop();
    step();
    puts(is_capturing ? "captured the third step" : "ran untraced");
    return 0;
}
