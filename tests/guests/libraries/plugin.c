// Linked to one version of the libraries. As a program, its argument is how much later than the others its rank is.
#include "../cuda_guest.h"
#include "calls.h"

int work(void) {
    return cublasGemmStridedBatchedEx(ONE_TO_23) + cudnnBatchNormalizationForwardTraining(1, 0.5, 2, 1e-5);
}

int main(int argc, char **argv) {
    long communicator = 11000 - atoi(argv[1]);
    use_device(0);
    if (getenv("RANK")) ncclCommInitRank(&communicator, 3, (UniqueId){"job"}, communicator);
    for (int step = 0; step < 10; step++) {
        printf("%d", work());
        launch(kernel_named("compute"), 1000 + atoi(argv[1]), NULL);
        ncclAllReduce(NULL, NULL, 1000, 9, 0, communicator, NULL);
    }
    CU(cuCtxSynchronize());
}
