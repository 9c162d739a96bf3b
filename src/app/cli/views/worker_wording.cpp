#include "app/cli/views/worker_wording.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "core/model/resources.hpp"

namespace towline::app {
namespace {

std::string size_of(const pb::Resource& resource) {
  if (resource.kind() == pb::Resource::GROUPS) {
    std::map<int, int> counts_by_size;
    for (const pb::Resource::Group& group : resource.groups()) {
      ++counts_by_size[group.labels_size()];
    }
    std::vector<std::string> shapes;
    shapes.reserve(counts_by_size.size());
    for (const auto& [size, count] : counts_by_size) {
      shapes.push_back(fmt::format("{}x{}", count, size));
    }
    return fmt::format("{}", fmt::join(shapes, " "));
  }
  if (resource.kind() != pb::Resource::SUM || resource.name() != "mem") {
    return format_amount(core::total_of(resource));
  }
  const double mib = static_cast<double>(resource.size()) / kUnit;
  return mib < 512 ? fmt::format("{:.2f} MiB", mib) : fmt::format("{:.2f} GiB", mib / 1024);
}

std::string summarize(const pb::Hardware& hardware, std::string_view after_name,
                      std::string_view separator) {
  std::vector<std::string> items;
  for (const pb::Resource& resource : hardware.resources()) {
    const bool is_coupled = std::ranges::any_of(hardware.couplings(), [&](const auto& coupling) {
      return coupling.resource1() == items.size() || coupling.resource2() == items.size();
    });
    items.push_back(fmt::format("{}{}{}{}", resource.name(), after_name, size_of(resource),
                                is_coupled ? " [coupled]" : ""));
  }
  return fmt::format("{}", fmt::join(items, separator));
}

}  // namespace

std::string_view state_of(const pb::WorkerInfo& worker) {
  if (!worker.has_departure()) {
    if (!worker.in_contact()) return "RECONNECTING";
    if (worker.is_draining()) return "DRAINING";
    return is_benched(worker) ? "BENCHED" : "RUNNING";
  }
  switch (worker.departure()) {
    case pb::STOPPED:
      return "STOPPED";
    case pb::HEARTBEAT_LOST:
      return "HEARTBEAT LOST";
    case pb::IDLE_TIMEOUT:
      return "IDLE TIMEOUT";
    case pb::TIME_LIMIT:
      return "TIME LIMIT REACHED";
    default:
      return "CONNECTION LOST";
  }
}

std::string_view name_of(pb::WorkerConfig::OnServerLost policy) {
  if (policy == pb::WorkerConfig::WAIT) return "wait";
  return policy == pb::WorkerConfig::STOP ? "stop" : "finish-running";
}

// Workers only ever dial.
std::string listen_address(const pb::WorkerConfig& config) { return config.hostname() + ":0"; }

std::string hardware_in_a_line(const pb::Hardware& hardware) {
  return summarize(hardware, " ", "; ");
}

std::string hardware_in_lines(const pb::Hardware& hardware) {
  return summarize(hardware, ": ", "\n");
}

}  // namespace towline::app
