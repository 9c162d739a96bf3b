// Finds out what this machine has, and how much of it this process may use.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/worker/hardware.hpp"

namespace towline::host {

core::Survey survey_machine(bool is_under_slurm);

// The least that a cgroup or any above it allows.
struct CgroupLimits {
  std::optional<std::uint64_t> cpus;  // Rounded up.
  std::optional<std::uint64_t> memory_bytes;
};

// `membership` is as in /proc/self/cgroup, of version 1 or 2.
CgroupLimits read_cgroup_limits(std::string_view membership, const std::string& mount_point);

}  // namespace towline::host
