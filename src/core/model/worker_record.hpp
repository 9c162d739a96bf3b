// What the server must not forget about a worker that is there.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "core/model/holdings.hpp"
#include "core/model/stint.hpp"
#include "core/survey/chronicle.hpp"

namespace towline::core {

struct WorkerRecord : Stint {
  // To a multi-node task that another worker holds.
  struct Loan {
    TaskKey task;
    std::uint32_t nodes = 0;
  };

  // The attempts of one job that it holds.
  [[nodiscard]] std::vector<Attempt> attempts_of(JobId job) const;
  [[nodiscard]] bool holds(const Attempt& attempt) const;
  [[nodiscard]] bool is_idle() const { return held.empty() && !loan && !guest; }
  // The nodes of the multi-node task that has this worker, or 0.
  [[nodiscard]] std::uint32_t gang_size() const;

  pb::WorkerConfig config;
  std::optional<pb::Departure> dismissed_as;
  bool drains = false;  // It is dismissed only once it is idle.
  Amounts stock;
  // Until the worker says that they are gone. A canceled task stays here while it is dying.
  Holdings held;
  std::map<Use, std::uint32_t> usage;  // How many of `held`.
  std::optional<Loan> loan;
  // What it has an agent for. That outlasts the attempt, until the worker says that it is gone.
  std::optional<Attempt> guest;
  Workload load;
};

}  // namespace towline::core
