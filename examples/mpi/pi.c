// Integrates 4 / (1 + x^2) from 0 to 1, with the slices dealt out among the ranks.
#include <mpi.h>
#include <stdio.h>

int main(int argc, char** argv) {
  const int slices = 1000000;
  int rank, ranks, length;
  char host[MPI_MAX_PROCESSOR_NAME];
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Get_processor_name(host, &length);
  printf("rank %d of %d is on %s\n", rank, ranks, host);

  double part = 0, pi = 0;
  for (int slice = rank; slice < slices; slice += ranks) {
    const double x = (slice + 0.5) / slices;
    part += 4 / (1 + x * x) / slices;
  }
  MPI_Reduce(&part, &pi, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0) printf("pi is %.9f\n", pi);
  MPI_Finalize();
  return 0;
}
