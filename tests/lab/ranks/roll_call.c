// roll_call: each rank appends its pid to the file `pids` once all have met. They wait for the file
// `go`, and meet again. It is compiled by the tests, once for each MPI.
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Barrier(MPI_COMM_WORLD);
  FILE* pids = fopen("pids", "a");
  fprintf(pids, "%d\n", getpid());
  fclose(pids);
  while (access("go", F_OK) != 0) usleep(20000);

  const int one = 1;
  int size = 0;
  MPI_Allreduce(&one, &size, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  char host[256];
  gethostname(host, sizeof host);
  printf("%d of %d on %s\n", rank, size, host);
  MPI_Finalize();
}
