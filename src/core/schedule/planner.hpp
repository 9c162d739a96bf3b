// Decides which worker gets how many tasks of which job.
//
// Jobs are taken by rank, and each fills the free cpus of workers in order of id, so that spare
// workers stay idle. A job of short tasks also gets some sent ahead, to hide the round trip and the
// sync between one task and the next. Workers give back what they could not start soon.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/model/state.hpp"

namespace towline::core {

// A worker that can take tasks now.
struct Seat {
  WorkerId worker{};
  std::uint32_t cpus = 0;
  std::uint64_t load = 0;
  bool is_congested = false;    // It gave tasks back, and has ended none since.
  std::set<JobId> parked_jobs;  // Their reader is behind, so they should get no more tasks started.
};

struct Placement {
  WorkerId worker{};
  JobId job{};
  std::uint64_t tasks = 0;

  bool operator==(const Placement&) const = default;
};

// How long each job's tasks have lately taken. It is soft state: without it nothing is sent ahead.
class Paces {
 public:
  void observe(JobId job, Duration ran_for);
  void forget(JobId job) { typical_.erase(job); }

  // How many of the job's tasks should queue behind each running one.
  [[nodiscard]] std::uint64_t ahead_per_slot(JobId job) const;

 private:
  std::map<JobId, Duration> typical_;
};

struct Plan {
  std::vector<Placement> placements;
  bool cut_short = false;  // To keep the step short. Plan again.
};

Plan plan(const State& state, const std::vector<Seat>& seats, const Paces& paces);

// Why none of the job's tasks is on a worker, if it has waiting ones and none is.
std::optional<std::string> why_waiting(const Job& job, const std::vector<Seat>& seats);

}  // namespace towline::core
