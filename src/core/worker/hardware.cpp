#include "core/worker/hardware.hpp"

#include <algorithm>
#include <map>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "core/model/resources.hpp"
#include "core/worker/vendors.hpp"

namespace towline::core {
namespace {

Result<> check(const pb::Resource& resource) {
  const std::string& name = resource.name();
  const Amount total = total_of(resource);
  if (total == 0) return fail("the resource {} is empty; give it a size above zero", name);
  if (resource.kind() == pb::Resource::SUM) {
    return name == kCpus ? fail("cpus cannot be a sum; give their number, or list them")
                         : Result<>{};
  }
  const std::uint32_t most = name == kCpus ? limits::kCpus : limits::kUnits;
  if (total > most * kUnit) return fail("the resource {} may have at most {} units", name, most);
  std::set<std::string_view> labels;
  for (const pb::Resource::Group& group : resource.groups()) {
    for (const std::string& label : group.labels()) {
      if (!labels.insert(label).second) {
        return fail("the resource {} has the label '{}' twice; labels must be unique", name, label);
      }
    }
  }
  return {};
}

template <class Predicate>
pb::Resource cpus_without(const pb::Resource& cpus, Predicate is_dropped) {
  LabelGroups groups = labels_of(cpus);
  std::size_t dropped = 0;
  for (std::vector<std::string>& labels : groups) dropped += std::erase_if(labels, is_dropped);
  std::erase_if(groups, [](const auto& labels) { return labels.empty(); });
  return dropped == 0 ? cpus : make_groups(kCpus, groups);
}

std::optional<pb::Resource> visible_gpus(const Vendor& vendor, std::string_view devices,
                                         std::vector<Note>& notes) {
  std::vector<std::string> labels;
  for (const std::string_view label : split(devices, ',')) {
    if (!trim(label).empty()) labels.emplace_back(trim(label));
  }
  if (labels.empty()) return std::nullopt;
  pb::Resource gpus = make_groups(vendor.resource, {labels});
  const Result<> checked = check(gpus);
  if (checked) return gpus;
  notes.push_back(
      {Level::warn, fmt::format("{} is ignored: {}", vendor.variable, checked.error().message)});
  return std::nullopt;
}

Amount memory_of(const Survey& survey, const pb::Resource& cpus) {
  if (survey.memory_per_node) return *survey.memory_per_node * kUnit;
  if (survey.memory_per_cpu) {
    const std::uint64_t count = survey.cpus_on_node.value_or(total_of(cpus) / kUnit);
    return std::min<std::uint64_t>(*survey.memory_per_cpu * count, UINT32_MAX) * kUnit;
  }
  return survey.memory_bytes / limits::kKiB * kUnit / limits::kKiB;
}

class Settlement {
 public:
  Settlement(const HardwareWishes& wishes, const Survey& survey)
      : wishes_(wishes), survey_(survey) {}

  Result<pb::Hardware> settle(std::vector<Note>& notes) {
    for (const pb::Resource& resource : wishes_.defined) {
      TRY(check(resource));
      if (!add(resource)) return fail("the resource {} is defined twice", resource.name());
    }
    TRY(settle_cpus());
    detect_gpus(notes);
    const Amount memory = memory_of(survey_, resources_.at(std::string{kCpus}));
    if (detects(kMemory) && memory > 0) add(make_sum(kMemory, memory));
    if (resources_.size() > limits::kResources) {
      return fail("a worker may have at most {} resources", limits::kResources);
    }

    pb::Hardware hardware;
    for (const auto& [name, resource] : resources_) *hardware.add_resources() = resource;
    TRY(couple(hardware));
    return hardware;
  }

 private:
  using Position = std::pair<std::uint32_t, std::uint32_t>;  // A resource, and a group of it.

  bool add(const pb::Resource& resource) {
    return resources_.try_emplace(resource.name(), resource).second;
  }

  [[nodiscard]] bool detects(std::string_view name) const {
    return !wishes_.detected || wishes_.detected->contains(std::string{name});
  }

  Result<> settle_cpus() {
    const bool are_detected = detects(kCpus) && add(make_groups(kCpus, survey_.cpus));
    const auto found = resources_.find(kCpus);
    if (found == resources_.end()) {
      return fail("the worker has no cpus; give --cpus, or add cpus to --detect-resources");
    }
    pb::Resource& cpus = found->second;
    if (wishes_.without_hyper_threads) {
      cpus =
          cpus_without(cpus, [&](const auto& cpu) { return survey_.hyper_threads.contains(cpu); });
      if (total_of(cpus) == 0) {
        return fail("none of the cpus is the first of its core; do without --no-hyper-threading");
      }
    }
    if (are_detected && survey_.cpu_quota) {
      std::uint64_t seen = 0;
      cpus = cpus_without(cpus, [&](const auto& /*cpu*/) { return ++seen > *survey_.cpu_quota; });
    }
    return check(cpus);
  }

  void detect_gpus(std::vector<Note>& notes) {
    bool has_visible = false;
    for (const auto& [vendor, devices] :
         {std::pair{kNvidia, survey_.visible_nvidia}, std::pair{kAmd, survey_.visible_amd}}) {
      const auto gpus =
          detects(vendor.resource) ? visible_gpus(vendor, devices, notes) : std::nullopt;
      if (gpus) add(*gpus);
      has_visible |= gpus.has_value();
    }
    if (has_visible) return;
    detect_installed(kNvidia, survey_.installed_nvidia);
    detect_installed(kAmd, 0);
  }

  void detect_installed(const Vendor& vendor, std::uint32_t without_driver) {
    std::vector<std::string> labels;
    for (const pb::Card& card : survey_.cards) {
      if (card.resource() == vendor.resource) labels.push_back(card.label());
    }
    const auto count = labels.empty() ? without_driver : static_cast<std::uint32_t>(labels.size());
    if (count == 0 || !detects(vendor.resource)) return;
    const pb::Resource range = make_range(vendor.resource, count);
    const bool is_range = labels.empty() || labels_of(range).front() == labels;
    add(is_range ? range : make_groups(vendor.resource, {labels}));
  }

  [[nodiscard]] Result<Position> position_of(const NamedCoupling::Side& side) const {
    const auto found = resources_.find(side.resource);
    if (found == resources_.end()) {
      return fail("the coupling names {}, which is no resource of this worker", side.resource);
    }
    const int groups = found->second.groups_size();
    if (groups < 2) {
      return fail("{} cannot be coupled, since it does not have several groups", side.resource);
    }
    if (std::cmp_greater_equal(side.group, groups)) {
      return fail("the coupling names {}[{}], but its groups are 0 to {}", side.resource,
                  side.group, groups - 1);
    }
    return Position{std::distance(resources_.begin(), found), side.group};
  }

  Result<> couple(pb::Hardware& hardware) const {
    std::map<std::pair<Position, Position>, std::uint32_t> weights;
    for (const NamedCoupling& named : wishes_.couplings) {
      const Position one = TRY(position_of(named.one));
      const Position other = TRY(position_of(named.other));
      if (!weights.try_emplace(std::minmax(one, other), named.weight).second) {
        return fail("{}[{}] and {}[{}] are coupled twice", named.one.resource, named.one.group,
                    named.other.resource, named.other.group);
      }
    }
    for (const auto& [sides, weight] : weights) {
      pb::Coupling& coupling = *hardware.add_couplings();
      coupling.set_resource1(sides.first.first);
      coupling.set_group1(sides.first.second);
      coupling.set_resource2(sides.second.first);
      coupling.set_group2(sides.second.second);
      coupling.set_weight(weight);
    }
    return {};
  }

  const HardwareWishes& wishes_;
  const Survey& survey_;
  std::map<std::string, pb::Resource, std::less<>> resources_;
};

}  // namespace

Result<pb::Hardware> settle_hardware(const HardwareWishes& wishes, const Survey& survey,
                                     std::vector<Note>& notes) {
  return Settlement{wishes, survey}.settle(notes);
}

}  // namespace towline::core
