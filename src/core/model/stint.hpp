// A worker's time in the run: what is at hand of it while it is there, and after it has left.
#pragma once

#include <optional>
#include <string>

#include "base/amount.hpp"
#include "base/ids.hpp"
#include "base/time.hpp"
#include "model.pb.h"

namespace towline::core {

struct Stint {
  [[nodiscard]] bool is_benched() const { return bench.until() != 0; }
  // Whether it has left in a way that its tasks may have caused.
  [[nodiscard]] bool has_crashed() const;

  WorkerId id{};
  Token token{};
  // From its config, which is costly to read once it has left.
  std::string hostname;
  std::string manager_job;
  pb::WorkerConfig::Manager manager{};
  Amount cpus = 0;

  WallTime joined_at;
  WallTime left_at;
  WallTime gone_at;  // Earlier than that, if it never came back after a restart.
  std::optional<pb::Departure> departure;
  bool was_reclaimed = false;  // By the provider of its machine.
  pb::Bench bench;
  TaskKey last_started;
  WallTime last_started_at;
  pb::FileTally files;
};

}  // namespace towline::core
