#include "host/hardware/survey.hpp"

#include <unistd.h>

#include <algorithm>

#include "base/text.hpp"
#include "core/worker/vendors.hpp"
#include "host/cards/drivers.hpp"
#include "host/hardware/kernel_files.hpp"
#include "host/hardware/topology.hpp"
#include "io/files.hpp"
#include "io/system.hpp"

namespace towline::host {
namespace {

void lower(std::optional<std::uint64_t>& limit, std::uint64_t to) {
  limit = std::min(limit.value_or(to), to);
}

// No limit is written as "max" or "-1", neither of which is among the numbers.
void read_limits_in(const std::string& directory, CgroupLimits& limits) {
  const auto read = [&](const char* name) { return read_kernel_file(directory + "/" + name); };
  for (const std::string& text :
       {read("cpu.max"), read("cpu.cfs_quota_us") + " " + read("cpu.cfs_period_us")}) {
    const auto numbers = numbers_in(text);
    if (numbers.size() == 2 && numbers[0] > 0 && numbers[1] > 0) {
      lower(limits.cpus, ((numbers[0] - 1) / numbers[1]) + 1);
    }
  }
  for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
    for (const std::uint64_t bytes : numbers_in(read(name))) lower(limits.memory_bytes, bytes);
  }
}

// Slurm says 0 for all of a node's memory.
std::optional<std::uint64_t> positive_variable(const std::string& name) {
  const auto value = parse_uint(io::environment_variable(name).value_or(""));
  return value > 0U ? value : std::nullopt;
}

std::string visible_devices(const core::Vendor& vendor) {
  return io::environment_variable(std::string{vendor.variable}).value_or("");
}

}  // namespace

CgroupLimits read_cgroup_limits(std::string_view membership, const std::string& mount_point) {
  CgroupLimits limits;
  for (const std::string_view line : split(membership, '\n')) {
    const auto fields = split(line, ':');
    if (fields.size() < 3) continue;
    for (const std::string_view controller : split(fields[1], ',')) {
      if (!controller.empty() && controller != "cpu" && controller != "memory") continue;
      // In a container the deeper directories may be missing, and the top one be its own.
      std::string directory = fmt::format("{}/{}", mount_point, controller);
      for (const std::string_view step : split(line.substr(line.find('/') + 1), '/')) {
        read_limits_in(directory, limits);
        directory.append("/").append(step);
      }
      read_limits_in(directory, limits);
    }
  }
  return limits;
}

core::Survey survey_machine(bool is_under_slurm) {
  core::Survey survey;
  survey_cpus(survey);
  const CgroupLimits limits =
      read_cgroup_limits(read_kernel_file("/proc/self/cgroup"), "/sys/fs/cgroup");
  survey.cpu_quota = limits.cpus;
  const auto installed = static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES) * ::getpagesize());
  survey.memory_bytes = std::min(installed, limits.memory_bytes.value_or(installed));
  if (is_under_slurm) {
    survey.memory_per_node = positive_variable("SLURM_MEM_PER_NODE");
    survey.memory_per_cpu = positive_variable("SLURM_MEM_PER_CPU");
    survey.cpus_on_node = positive_variable("SLURM_CPUS_ON_NODE");
  }
  survey.visible_nvidia = visible_devices(core::kNvidia);
  survey.visible_amd = visible_devices(core::kAmd);
  survey.installed_nvidia =
      static_cast<std::uint32_t>(io::names_in("/proc/driver/nvidia/gpus").size());
  survey.cards = find_cards();
  return survey;
}

}  // namespace towline::host
