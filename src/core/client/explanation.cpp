#include "core/client/explanation.hpp"

#include <algorithm>
#include <map>

#include "core/cards/fit.hpp"
#include "core/model/policy.hpp"
#include "core/model/resources.hpp"

namespace towline::core {
namespace {

std::vector<Explanation::Check> check(const pb::Policy& policy, const pb::Variant& variant,
                                      const pb::WorkerInfo& worker, std::uint32_t group_size) {
  std::vector<Explanation::Check> checks;
  if (const Duration needed = time_needed(policy, variant); needed > 0s) {
    Explanation::Time time{needed};
    if (worker.has_time_left()) time.left = Duration{worker.time_left()};
    checks.emplace_back(time);
  }
  if (variant.nodes() > 0) checks.emplace_back(Explanation::Nodes{variant.nodes(), group_size});
  const pb::Hardware hardware = hardware_of(worker.config());
  for (const pb::Need& need : variant.needs()) {
    checks.emplace_back(Explanation::Resource{need, total_of(hardware, need.resource())});
  }
  return checks;
}

Explanation::Resource check_cards(const pb::TaskSpec& spec, const pb::WorkerInfo& worker) {
  const Cards& cards = worker.config().cards();
  const Amount wanted = spec.terms().count() * kUnit;
  const Amount has = cards.size() * kUnit;
  // Enough cards of the wrong size or name are as good as none.
  const bool are_wrong = has >= wanted && !candidates_for(cards, spec.terms());
  return {make_need("suitable cards", wanted), are_wrong ? 0 : has};
}

bool are_met(const std::vector<Explanation::Check>& checks) {
  return std::ranges::all_of(checks, [](const Explanation::Check& check) {
    return std::visit([](const auto& each) { return each.is_met(); }, check);
  });
}

std::uint32_t nodes_in(const std::vector<Explanation::Check>& checks) {
  for (const Explanation::Check& check : checks) {
    if (const auto* nodes = std::get_if<Explanation::Nodes>(&check)) return nodes->requested;
  }
  return 0;
}

}  // namespace

std::size_t Explanation::Worker::runnable_variants() const {
  return static_cast<std::size_t>(std::ranges::count_if(variants, are_met));
}

bool Explanation::lacks_a_group() const {
  std::map<std::pair<std::string_view, std::size_t>, std::uint32_t> able;  // By group and variant.
  for (const Worker& worker : workers) {
    for (std::size_t index = 0; index < worker.variants.size(); ++index) {
      const std::vector<Check>& checks = worker.variants[index];
      const std::uint32_t nodes = nodes_in(checks);
      if (nodes == 0) return false;
      if (are_met(checks) && ++able[{worker.group, index}] >= nodes) return false;
    }
  }
  return !workers.empty();
}

std::vector<Explanation::Worker> check_workers(const pb::TaskSpec& spec,
                                               std::span<const pb::WorkerInfo> workers) {
  std::map<std::string, std::uint32_t> group_sizes;
  for (const pb::WorkerInfo& worker : workers) {
    if (!worker.has_departure()) ++group_sizes[worker.config().group()];
  }
  const Variants variants = variants_of(spec);
  std::vector<Explanation::Worker> checked;
  for (const pb::WorkerInfo& worker : workers) {
    if (worker.has_departure()) continue;
    checked.push_back({WorkerId{worker.id()}, worker.config().group()});
    for (const pb::Variant& variant : variants) {
      checked.back().variants.push_back(
          check(spec.policy(), variant, worker, group_sizes[worker.config().group()]));
    }
    if (spec.terms().count() > 0) {
      checked.back().variants.at(0).emplace_back(check_cards(spec, worker));
    }
  }
  return checked;
}

}  // namespace towline::core
