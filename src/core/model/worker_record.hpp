// What the server must not forget about one worker.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/ids.hpp"
#include "base/time.hpp"
#include "core/model/holdings.hpp"
#include "core/survey/chronicle.hpp"

namespace towline::core {

struct WorkerRecord {
  // To a multi-node task that another worker holds.
  struct Loan {
    TaskKey task;
    std::uint32_t nodes = 0;
  };

  // The attempts of one job that it holds.
  [[nodiscard]] std::vector<Attempt> attempts_of(JobId job) const;
  [[nodiscard]] bool holds(const Attempt& attempt) const;
  [[nodiscard]] bool is_idle() const { return held.empty() && !loan && !guest; }
  [[nodiscard]] bool is_benched() const { return bench.until() != 0; }
  // Whether it has left in a way that its tasks may have caused.
  [[nodiscard]] bool has_crashed() const;
  // The nodes of the multi-node task that has this worker, or 0.
  [[nodiscard]] std::uint32_t gang_size() const;

  WorkerId id{};
  Token token{};
  pb::WorkerConfig config;
  WallTime joined_at;
  WallTime left_at;
  WallTime gone_at;  // Earlier than that, if it never came back after a restart.
  std::optional<pb::Departure> departure;
  bool was_reclaimed = false;  // By the provider of its machine.
  std::optional<pb::Departure> dismissed_as;
  bool drains = false;  // It is dismissed only once it is idle.
  pb::Bench bench;
  Amounts stock;
  // Until the worker says that they are gone. A canceled task stays here while it is dying.
  Holdings held;
  std::map<Use, std::uint32_t> usage;  // How many of `held`.
  std::optional<Loan> loan;
  // What it has an agent for. That outlasts the attempt, until the worker says that it is gone.
  std::optional<Attempt> guest;
  TaskKey last_started;
  WallTime last_started_at;
  pb::FileTally files;
  Workload load;
};

}  // namespace towline::core
