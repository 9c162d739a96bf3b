#include "core/model/shape.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/cards/terms.hpp"
#include "core/files/plan.hpp"
#include "core/model/policy.hpp"
#include "core/model/resources.hpp"

namespace towline::core {

Shapes::Shapes() { number(kCpus); }

std::shared_ptr<const Shape> Shapes::of(const pb::TaskSpec& task, bool is_plain, ShapeId kin,
                                        WorkerId shuns) {
  std::string request = std::to_string(task.cpus()) + (is_plain ? "=" : "+");
  if (declares_files(task)) request += "files";
  if (task.has_lease()) {
    request += fmt::format("lease {:?} {}", task.lease().machine(), never_waits(task));
  }
  if (task.has_terms()) request += fmt::format("{:?}", task.terms().SerializeAsString());
  if (task.has_policy()) request += fmt::format("policy {:?}", task.policy().SerializeAsString());
  if (kin != ShapeId{}) request += fmt::format("again {} {} ", raw(kin), raw(shuns));
  for (const pb::Variant& variant : task.variants()) {
    request += std::to_string(variant.ByteSizeLong()) + ":" + variant.SerializeAsString();
  }
  if (by_request_.size() >= sweep_at_) {
    std::erase_if(by_request_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = (2 * by_request_.size()) + 64;
  }
  std::weak_ptr<const Shape>& known = by_request_[request];
  std::shared_ptr<const Shape> shape = known.lock();
  if (shape) return shape;
  Shape made = make(task, is_plain);
  made.shuns = shuns;
  made.kin = kin != ShapeId{} ? kin : made.id;
  known = shape = std::make_shared<const Shape>(std::move(made));
  return shape;
}

Shape Shapes::make(const pb::TaskSpec& task, bool is_plain) {
  Shape shape{.id = last_id_ = successor(last_id_),
              .is_plain = is_plain,
              .has_files = declares_files(task),
              .terms = task.terms(),
              .may_drain = !never_waits(task),
              .has_policy = task.has_policy(),
              .policy = task.policy()};
  if (task.has_lease()) shape.machine = task.lease().machine();
  for (const pb::Variant& asked : variants_of(task)) {
    Variant& variant = shape.variants.emplace_back();
    variant.nodes = asked.nodes();
    variant.min_time = time_needed(task.policy(), asked);
    variant.weight = static_cast<double>(asked.weight()) / kUnit;
    for (const pb::Need& need : asked.needs()) {
      variant.needs.push_back(
          {number(need.resource()), need.policy() == pb::Need::ALL ? 0 : need.amount()});
    }
    if (shape.wants_cards()) {
      variant.needs.push_back({number(kAnyCards), shape.terms.count() * kUnit});
    }
  }
  return shape;
}

Amounts Shapes::stock_of(const pb::WorkerConfig& config) {
  const pb::Hardware hardware = hardware_of(config);
  Amounts stock(1);
  const auto add = [&](std::string_view name, Amount amount) {
    const ResourceId id = number(name);
    stock.resize(std::max<std::size_t>(stock.size(), id + 1));
    stock[id] = amount;
  };
  for (const pb::Resource& resource : hardware.resources()) {
    add(resource.name(), total_of(resource));
  }
  if (!config.cards().empty()) add(kAnyCards, config.cards().size() * kUnit);
  return stock;
}

ResourceId Shapes::number(std::string_view resource) {
  const auto [entry, is_new] =
      numbers_.try_emplace(std::string{resource}, static_cast<ResourceId>(names_.size()));
  if (is_new) names_.emplace_back(resource);
  return entry->second;
}

}  // namespace towline::core
