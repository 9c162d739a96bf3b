// Between two ranks: prints the half round trip of 8 bytes in microseconds, and then the rate of
// windows of 16 messages of 1 MiB in GB/s.
#include <mpi.h>

#include <array>
#include <cstdio>
#include <vector>

namespace {

void send(std::vector<char>& bytes, int to) {
  MPI_Send(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, to, 0, MPI_COMM_WORLD);
}

void receive(std::vector<char>& bytes, int from) {
  MPI_Recv(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, from, 0, MPI_COMM_WORLD,
           MPI_STATUS_IGNORE);
}

// After a tenth as many to warm up.
template <class Step>
double seconds_for_each(int times, Step step) {
  for (int turn = 0; turn < times / 10; ++turn) step();
  const double start = MPI_Wtime();
  for (int turn = 0; turn < times; ++turn) step();
  return (MPI_Wtime() - start) / times;
}

double latency_seconds(int rank) {
  std::vector<char> ball(8);
  const auto round_trip = [&] {
    if (rank == 0) send(ball, 1);
    receive(ball, 1 - rank);
    if (rank == 1) send(ball, 0);
  };
  return seconds_for_each(20'000, round_trip) / 2;
}

double bytes_per_second(int rank) {
  constexpr int kWindow = 16;
  constexpr int kBytes = 1 << 20;
  std::vector<std::vector<char>> messages(kWindow, std::vector<char>(kBytes, 'x'));
  std::vector<char> acknowledgement(1);
  const auto window = [&] {
    std::array<MPI_Request, kWindow> requests{};
    for (int index = 0; index < kWindow; ++index) {
      char* const bytes = messages[index].data();
      if (rank == 0) MPI_Isend(bytes, kBytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &requests[index]);
      if (rank == 1) MPI_Irecv(bytes, kBytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &requests[index]);
    }
    MPI_Waitall(kWindow, requests.data(), MPI_STATUSES_IGNORE);
    if (rank == 0) receive(acknowledgement, 1);
    if (rank == 1) send(acknowledgement, 0);
  };
  return kWindow * kBytes / seconds_for_each(60, window);
}

}  // namespace

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Barrier(MPI_COMM_WORLD);
  const double latency = latency_seconds(rank);
  const double bandwidth = bytes_per_second(rank);
  if (rank == 0) std::printf("%f %f\n", latency * 1e6, bandwidth / 1e9);
  MPI_Finalize();
}
