// Sums over all ranks, and checks the result.

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  int rank, size, sum;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);

  const int own = rank + 1;
  MPI_Allreduce(&own, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  const char* replica = getenv("BERTH_REPLICA");
  printf("rank %d of %d on replica %s: sum %d\n", rank, size, replica ? replica : "none", sum);

  MPI_Finalize();
  return sum != size * (size + 1) / 2;
}
