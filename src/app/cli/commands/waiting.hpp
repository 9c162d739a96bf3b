// Waiting for jobs to end.
#pragma once

#include <string>
#include <vector>

#include "app/cli/command.hpp"

namespace towline::app {

struct Waiting {
  bool shows_progress = false;
  bool without_close = false;
  std::vector<std::string> on_notify;  // A command to run for each notice.
};

// Returns once the commands for all notices have ended too.
Result<pb::Reply::Status> wait_for(Context& context, const std::vector<JobId>& jobs,
                                   const Waiting& how);

}  // namespace towline::app
