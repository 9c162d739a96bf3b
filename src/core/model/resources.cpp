#include "core/model/resources.hpp"

#include <algorithm>

#include "base/limits.hpp"
#include "base/text.hpp"

namespace towline::core {
namespace {

bool is_only_whole_cpus(const pb::Variant& variant) {
  if (variant.needs_size() != 1 || variant.nodes() != 0 || variant.min_time() != 0) return false;
  const pb::Need& need = variant.needs(0);
  const bool is_whole = need.policy() == pb::Need::COMPACT && need.amount() % kUnit == 0 &&
                        need.amount() > 0 && need.amount() <= kLargestAmount;
  return variant.weight() == kUnit && need.resource() == kCpus &&
         (is_whole || need.policy() == pb::Need::ALL);
}

Result<> validate_variant(const pb::Variant& variant) {
  if (variant.weight() == 0 || variant.weight() > kLargestAmount) {
    return fail("a weight must be above 0 and below 2^32");
  }
  if (variant.min_time() < 0 || Duration{variant.min_time()} > limits::kDuration) {
    return fail("the time request is out of range");
  }
  if (variant.needs().empty() == (variant.nodes() == 0)) {
    return fail("a request must ask either for resources or for whole nodes");
  }
  if (std::cmp_greater(variant.needs_size(), limits::kResources)) {
    return fail("a request may name at most {} resources", limits::kResources);
  }
  std::string_view previous;
  for (const pb::Need& need : variant.needs()) {
    if (need.resource() <= std::exchange(previous, need.resource())) {
      return fail("the resource {} is asked for twice", need.resource());
    }
    if (need.policy() != pb::Need::ALL && (need.amount() == 0 || need.amount() > kLargestAmount)) {
      return fail("the amount of {} must be above 0 and below 2^32", need.resource());
    }
    if (need.resource() == kCpus && need.amount() > limits::kCpus * kUnit) {
      return fail("a task may ask for at most {} cpus", limits::kCpus);
    }
  }
  return {};
}

}  // namespace

Variants variants_of(const pb::TaskSpec& task) {
  if (!task.variants().empty()) return {task.variants().begin(), task.variants().end()};
  if (task.has_lease()) return {make_variant({})};
  const pb::Need::Policy policy = task.cpus() == 0 ? pb::Need::ALL : pb::Need::COMPACT;
  return {make_variant({make_need(kCpus, task.cpus() * kUnit, policy)})};
}

void set_variants(pb::TaskSpec& task, Variants variants) {
  task.clear_variants();
  task.clear_cpus();
  if (variants.size() == 1 && is_only_whole_cpus(variants.front())) {
    return task.set_cpus(static_cast<std::uint32_t>(variants.front().needs(0).amount() / kUnit));
  }
  for (pb::Variant& variant : variants) {
    auto& needs = *variant.mutable_needs();
    std::sort(needs.begin(), needs.end(), [](const auto& left, const auto& right) {
      return left.resource() < right.resource();
    });
    *task.add_variants() = std::move(variant);
  }
}

Result<> validate(const Variants& variants) {
  if (variants.size() > limits::kVariants) {
    return fail("a task may have at most {} requests to choose from", limits::kVariants);
  }
  for (const pb::Variant& variant : variants) {
    TRY(validate_variant(variant));
    if ((variant.nodes() == 0) != (variants.front().nodes() == 0)) {
      return fail("a task's requests must be all for one node or all for several");
    }
  }
  return {};
}

pb::Need make_need(std::string_view resource, Amount amount, pb::Need::Policy policy) {
  pb::Need need;
  need.set_resource(std::string{resource});
  need.set_amount(amount);
  need.set_policy(policy);
  return need;
}

pb::Variant make_variant(const std::vector<pb::Need>& needs) {
  pb::Variant variant;
  variant.mutable_needs()->Add(needs.begin(), needs.end());
  variant.set_weight(kUnit);
  return variant;
}

std::string describe(const pb::Need& need) {
  const std::string amount = format_amount(need.amount());
  switch (need.policy()) {
    case pb::Need::ALL:
      return "all";
    case pb::Need::STRICT_COMPACT:
      return amount + " compact!";
    case pb::Need::TIGHT:
      return amount + " tight";
    case pb::Need::STRICT_TIGHT:
      return amount + " tight!";
    case pb::Need::SCATTER:
      return amount + " scatter";
    default:
      return amount + " compact";
  }
}

pb::Hardware hardware_of(const pb::WorkerConfig& config) {
  if (config.has_hardware() || config.cpus().empty()) return config.hardware();
  pb::Hardware hardware;
  pb::Resource& cpus = *hardware.add_resources();
  cpus.set_name(std::string{kCpus});
  if (config.cpus_detected()) {
    pb::Resource::Group& group = *cpus.add_groups();
    for (const std::uint32_t cpu : config.cpus()) group.add_labels(std::to_string(cpu));
  } else {
    cpus.set_kind(pb::Resource::RANGE);
    cpus.set_last(static_cast<std::uint32_t>(config.cpus_size() - 1));
  }
  return hardware;
}

void set_hardware(pb::WorkerConfig& config, pb::Hardware hardware) {
  config.clear_cpus();
  for (const pb::Resource& resource : hardware.resources()) {
    if (resource.name() != kCpus) continue;
    config.set_cpus_detected(resource.kind() != pb::Resource::RANGE);
    for (Amount unit = 0; !config.cpus_detected() && unit < total_of(resource) / kUnit; ++unit) {
      config.add_cpus(resource.first() + static_cast<std::uint32_t>(unit));
    }
    for (const pb::Resource::Group& group : resource.groups()) {
      for (const std::string& label : group.labels()) {
        config.add_cpus(parse_uint(label).value_or(config.cpus_size()));
      }
    }
  }
  *config.mutable_hardware() = std::move(hardware);
}

Amount total_of(const pb::Resource& resource) {
  if (resource.kind() == pb::Resource::SUM) return std::min(resource.size(), kLargestAmount);
  if (resource.kind() == pb::Resource::RANGE) {
    return (Amount{resource.last() - resource.first()} + 1) * kUnit;
  }
  Amount total = 0;
  for (const pb::Resource::Group& group : resource.groups()) total += group.labels_size() * kUnit;
  return total;
}

Amount total_of(const pb::Hardware& hardware, std::string_view resource) {
  const auto found = std::ranges::find(hardware.resources(), resource, &pb::Resource::name);
  return found == hardware.resources().end() ? 0 : total_of(*found);
}

}  // namespace towline::core
