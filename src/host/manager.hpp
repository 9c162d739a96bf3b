// The Slurm or PBS allocation, or the EC2 instance, that this process runs in.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.hpp"
#include "base/time.hpp"
#include "model.pb.h"

namespace towline::host {

struct Allocation {
  pb::WorkerConfig::Manager manager = pb::WorkerConfig::NO_MANAGER;
  std::string id;
};

// From the environment. Without a `wanted` manager, any or none will do, but EC2 is never
// tried: elsewhere its metadata address is not ours to call.
Result<Allocation> find_allocation(std::optional<pb::WorkerConfig::Manager> wanted);

// Asks Slurm or PBS, which can take a while.
Result<Duration> time_left_in(const Allocation& allocation);

Result<Duration> parse_scontrol_time_left(std::string_view output);
Result<Duration> parse_qstat_time_left(std::string_view output, const std::string& id);

}  // namespace towline::host
