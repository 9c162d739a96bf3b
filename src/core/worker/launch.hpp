// Turns a task into exactly what is to be executed.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/ids.hpp"
#include "launch.pb.h"

namespace towline::core {

struct Assignment {
  Attempt attempt;
  std::shared_ptr<const pb::TaskSpec> spec;
  std::optional<std::string> entry;
};

// What is the same for every task on a worker.
struct LaunchSite {
  std::string program_path;  // Of Towline itself.
  std::string server_uid;
};

pb::Launch make_launch(const Assignment& task, std::span<const std::uint32_t> cpus,
                       const LaunchSite& site);

}  // namespace towline::core
