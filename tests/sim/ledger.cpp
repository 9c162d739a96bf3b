#include "sim/ledger.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "core/model/resources.hpp"
#include "sim/timeline.hpp"

namespace towline::sim {
namespace {

std::string_view variable(const pb::Launch& launch, const std::string& name) {
  for (const std::string_view each : split(launch.env(), '\0')) {
    if (each.starts_with(name) && each.substr(name.size()).starts_with('=')) {
      return each.substr(name.size() + 1);
    }
  }
  return {};
}

}  // namespace

void Ledger::take(const Attempt& attempt, const pb::WorkerConfig& worker, const pb::Launch& launch,
                  bool is_wanted) {
  Taking taking{.host = worker.hostname(), .is_wanted = is_wanted};
  if (!launch.files().empty()) {
    for (const auto node : split(trim(launch.files(0).contents()), '\n')) {
      taking.nodes.emplace_back(node);
    }
  }
  const pb::Hardware hardware = core::hardware_of(worker);
  for (const pb::Resource& resource : hardware.resources()) {
    const std::string_view request = variable(launch, "HQ_RESOURCE_REQUEST_" + resource.name());
    if (request.empty()) continue;
    Amount left = taking.amounts[resource.name()] =
        request == "all" ? core::total_of(resource) : parse_amount(split(request, ' ')[0]).value();
    if (resource.kind() == pb::Resource::SUM) continue;
    for (const auto label : split(variable(launch, "HQ_RESOURCE_VALUES_" + resource.name()), ',')) {
      taking.amounts[fmt::format("{} {}", resource.name(), label)] += std::min(left, kUnit);
      left -= std::min(left, kUnit);
    }
    require(left == 0, "a task got too few {}", resource.name());
  }
  require(launch.lease_secret() != 0 || taking.nodes.empty() != taking.amounts.empty(),
          "a task got nothing to run on");
  check(taking, hardware);
  takings_[attempt] = std::move(taking);
}

void Ledger::check(const Taking& taking, const pb::Hardware& hardware) const {
  const auto claims = [](const Taking& whole, const Taking& other) {
    const auto is_others = [&](const std::string& node) {
      return node == other.host || std::ranges::count(other.nodes, node) > 0;
    };
    const bool both_count = whole.host == other.host || (whole.is_wanted && other.is_wanted);
    return both_count && std::ranges::any_of(whole.nodes, is_others);
  };
  std::map<std::string, Amount> taken = taking.amounts;
  for (const auto& [attempt, other] : takings_) {
    require(!claims(taking, other) && !claims(other, taking), "a node was given out twice");
    for (const auto& [what, amount] : other.amounts) {
      if (other.host == taking.host) taken[what] += amount;
    }
  }
  for (const auto& [what, amount] : taken) {
    const Amount there = what.contains(' ') ? kUnit : core::total_of(hardware, what);
    require(amount <= there, "{} of {} was given out twice", what, taking.host);
  }
}

void Ledger::write_off(JobId job) {
  for (auto& [attempt, taking] : takings_) {
    taking.is_wanted = taking.is_wanted && attempt.job != job;
  }
}

}  // namespace towline::sim
