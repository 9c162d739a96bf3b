// What the server must not forget about one worker.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/ids.hpp"
#include "base/time.hpp"
#include "model.pb.h"

namespace towline::core {

struct WorkerRecord {
  struct Holding {
    std::uint32_t instance = 0;
    std::uint32_t cpus = 0;
  };

  // The attempts of one job that it holds.
  [[nodiscard]] std::vector<Attempt> attempts_of(JobId job) const;
  [[nodiscard]] bool holds_any_of(JobId job) const;
  [[nodiscard]] bool holds(const Attempt& attempt) const;
  [[nodiscard]] std::uint32_t cpus() const {
    return static_cast<std::uint32_t>(config.cpus_size());
  }

  WorkerId id{};
  Token token{};
  pb::WorkerConfig config;
  WallTime joined_at;
  WallTime left_at;
  std::optional<pb::Departure> departure;
  bool dismissed = false;
  // Until the worker says that they are gone. A canceled task stays here while it is dying.
  std::map<TaskKey, Holding> held;
  std::uint64_t load = 0;  // The cpus of all that it holds.
  TaskKey last_started;
  WallTime last_started_at;
};

}  // namespace towline::core
