// What a submission would run, told without a server.
#pragma once

#include <vector>

#include "core/client/graph.hpp"

namespace towline::core {

struct Preview {
  struct Task {
    std::uint32_t id = 0;
    pb::TaskSpec spec;  // With those placeholders filled in that need no server.
  };

  const pb::JobSpec& job;
  std::uint64_t tasks = 0;
  std::vector<Task> first_tasks;
};

// The spec must outlive it. The graph is linked, or empty for an array.
Result<Preview> preview_of(const pb::JobSpec& job, const Graph& graph);

}  // namespace towline::core
