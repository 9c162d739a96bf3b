// Random workers and jobs. Two of the largest worker, in one group, can run any of the jobs.
#pragma once

#include "sim/client_process.hpp"

namespace towline::sim {

pb::WorkerConfig random_worker(Random& random);
pb::WorkerConfig largest_worker();
// Its cancel, if it has one, comes within `length`.
Errand random_errand(Random& random, Duration length);

// Most workers lose their shared disk, and most tasks get inputs and outputs.
void involve_files(Random& random, pb::WorkerConfig& worker);
void involve_files(Random& random, Errand& errand);

template <class T>
T any_of(Random& random, std::initializer_list<T> choices) {
  return std::data(choices)[random.below(choices.size())];
}

}  // namespace towline::sim
