// How long each job's tasks have lately taken. It is soft state: without it nothing is sent ahead.
#pragma once

#include <cstdint>
#include <map>

#include "base/ids.hpp"
#include "base/time.hpp"

namespace towline::core {

class Paces {
 public:
  void observe(JobId job, Duration ran_for);
  void forget(JobId job) { typical_.erase(job); }

  // How many of the job's tasks should queue behind each running one.
  [[nodiscard]] std::uint64_t ahead_per_slot(JobId job) const;

 private:
  std::map<JobId, Duration> typical_;
};

}  // namespace towline::core
