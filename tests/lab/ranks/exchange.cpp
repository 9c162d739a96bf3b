// mpi_exchange [STEP]: each rank trades messages with those a multiple of STEP away (by default
// all), checks them and finalizes at once. It is not in Python, so that 90 start on a small
// machine.
#include <mpi.h>

#include <string>
#include <vector>

int main(int argc, char** argv) {
  constexpr int kCount = 256;
  MPI_Init(&argc, &argv);
  const int step = argc > 1 ? std::stoi(argv[1]) : 1;
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);

  std::vector<std::vector<int>> sent(size);
  std::vector<std::vector<int>> received(size, std::vector<int>(kCount));
  std::vector<MPI_Request> requests;
  for (int other = rank % step; other < size; other += step) {
    sent[other].assign(kCount, (rank * size) + other);
    MPI_Irecv(received[other].data(), kCount, MPI_INT, other, 0, MPI_COMM_WORLD,
              &requests.emplace_back());
    MPI_Isend(sent[other].data(), kCount, MPI_INT, other, 0, MPI_COMM_WORLD,
              &requests.emplace_back());
  }
  MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
  for (int other = rank % step; other < size; other += step) {
    if (received[other] != std::vector<int>(kCount, (other * size) + rank)) {
      MPI_Abort(MPI_COMM_WORLD, 1);
    }
  }
  MPI_Finalize();
}
