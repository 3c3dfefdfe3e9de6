// Rank 1 comes to each all-reduce 50 ms after rank 0. With `hang` it never comes, and all are killed.
#include <signal.h>
#include <sys/time.h>

#include "../guest.h"

// Open MPI's names, so that its headers need not be installed.
extern char ompi_mpi_comm_world[], ompi_mpi_double[], ompi_mpi_op_sum[], ompi_mpi_datatype_null[];
int MPI_Init(int *, char ***), PMPI_Finalize(void), MPI_Comm_rank(void *, int *), MPI_Barrier(void *);
int MPI_Comm_split(void *, int, int, void **);
int MPI_Allreduce(void *, void *, int, void *, void *, void *),
    MPI_Allgather(void *, int, void *, void *, int, void *, void *);

int main(int argc, char **argv) {
    static double values[1000];
    void *in_place = (void *)1;
    int rank;
    REQUIRE(MPI_Init(NULL, NULL) == 0 && MPI_Comm_rank(ompi_mpi_comm_world, &rank) == 0);
    if (argc > 1 && !strcmp(argv[1], "unannotated")) return usleep(300000), PMPI_Finalize();
    if (argc > 1 && !strcmp(argv[1], "split")) {
        void *own;
        return MPI_Comm_split(ompi_mpi_comm_world, rank, 0, &own) ||
               MPI_Allreduce(in_place, values, 2, ompi_mpi_double, ompi_mpi_op_sum, ompi_mpi_comm_world) ||
               MPI_Allreduce(in_place, values, 1, ompi_mpi_double, ompi_mpi_op_sum, own) || PMPI_Finalize();
    }
    if (argc > 1) {
        if (rank == 1) pause();
        // The barrier spins, so this much CPU time passes only inside it.
        setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {0, 200000}}, NULL);
        MPI_Barrier(ompi_mpi_comm_world);
    }
    for (int step = 0; step < 10; step++) {
        nvtxRangePushA("step");
        if (rank == 0) {
            REQUIRE(close(creat("arrived", 0600)) == 0);
        } else {
            while (unlink("arrived")) usleep(1000);
            usleep(50000);
        }
        values[0] = 1;
        REQUIRE(MPI_Allreduce(in_place, values, 1000, ompi_mpi_double, ompi_mpi_op_sum, ompi_mpi_comm_world) == 0 &&
                values[0] == 2);
        nvtxRangePop();
    }
    REQUIRE(MPI_Allgather(in_place, 7, ompi_mpi_datatype_null, values, 3, ompi_mpi_double, ompi_mpi_comm_world) == 0);
    // As the bindings for Fortran call it.
    return PMPI_Finalize();
}
