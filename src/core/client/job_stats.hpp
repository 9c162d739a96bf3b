// What the tasks of a job have used, and how they have failed.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/id_set.hpp"
#include "client.pb.h"

namespace towline::core {

struct Sample {
  // Of sorted values, of which there are some. 0.5 gives the median.
  [[nodiscard]] double quantile(double share) const;
  [[nodiscard]] double sum() const;

  std::vector<double> values;
};

struct JobStats {
  struct Cause {
    std::string text;
    IdSet tasks;
  };

  // In order of id.
  void add(const pb::TaskInfo& task, const pb::TaskSpec& spec);
  // Once, after the last add().
  void sort();

  // The share of the reserved cpus' time that was used.
  [[nodiscard]] std::optional<double> cpu_efficiency() const;

  pb::JobInfo job;
  // Of each task's last attempt, if that ran to a result.
  Sample wall_seconds;
  Sample cpu_seconds;
  Sample peak_bytes;
  Sample share_of_memory;
  Sample share_of_time_limit;
  double reserved_cpu_seconds = 0;
  double used_cpu_seconds = 0;  // Only of those whose reservation is known.

  std::vector<Cause> failures;  // The commonest first.
  std::map<std::string, std::size_t> failure_numbers;
  std::map<pb::PastAttempt::Sequel, std::uint64_t> earlier_attempts;
  double earlier_seconds = 0;
};

}  // namespace towline::core
