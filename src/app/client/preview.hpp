// What a submission would run, told without a server.
#pragma once

#include <vector>

#include "app/client/submission.hpp"

namespace towline::app {

struct Preview {
  struct Task {
    std::uint32_t id = 0;
    pb::TaskSpec spec;  // With those placeholders filled in that need no server.
  };

  const pb::JobSpec& job;
  std::uint64_t tasks = 0;
  std::vector<Task> first_tasks;
};

// The submission must outlive it.
Result<Preview> preview_of(const Submission& submission);

}  // namespace towline::app
