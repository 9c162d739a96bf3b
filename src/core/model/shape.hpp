// Requests as the planner needs them. Tasks that ask for the same share one Shape.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/amount.hpp"
#include "base/ids.hpp"
#include "base/time.hpp"
#include "model.pb.h"

namespace towline::core {

enum class ShapeId : std::uint64_t {};

// Resources are numbered as they are first mentioned, and cpus come first.
using ResourceId = std::uint32_t;
inline constexpr ResourceId kCpuResource = 0;

// Stands for cards wherever only their number matters. No user's resource can have this name.
inline constexpr std::string_view kAnyCards = "GPU cards";

// By resource. What is past its end is zero.
using Amounts = std::vector<Amount>;

inline Amount amount_in(const Amounts& stock, ResourceId resource) {
  return resource < stock.size() ? stock[resource] : 0;
}

struct Need {
  ResourceId resource = 0;
  Amount amount = 0;  // 0 asks for all.

  [[nodiscard]] Amount on(const Amounts& total) const {
    return amount != 0 ? amount : amount_in(total, resource);
  }
};

struct Variant {
  std::vector<Need> needs;
  std::uint32_t nodes = 0;
  Duration min_time{};
  double weight = 1;
};

struct Shape {
  ShapeId id{};
  std::vector<Variant> variants;
  bool is_plain = false;               // Any worker understands it.
  bool has_files = false;              // It has inputs or outputs.
  std::optional<std::string> machine;  // Of a lease.
  pb::Terms terms;
  bool may_drain = true;  // Not a lease that would be gone before its victims.
  bool has_policy = false;
  pb::Policy policy;
  // Of tasks that run again: the worker that they would rather not have, and their siblings' shape.
  WorkerId shuns{};
  ShapeId kin{};

  [[nodiscard]] bool is_lease() const { return machine.has_value(); }
  [[nodiscard]] bool wants_cards() const { return terms.count() > 0; }
  // Requires wants_cards(). The last need is for kAnyCards.
  [[nodiscard]] std::span<const Need> needs_besides_cards() const {
    return {variants.front().needs.begin(), variants.front().needs.end() - 1};
  }
  [[nodiscard]] bool is_multi_node() const { return variants.front().nodes > 0; }
};

// What a task takes on its worker, and with what right.
struct Use {
  std::shared_ptr<const Shape> shape;
  std::uint32_t variant = 0;
  std::int32_t priority = 0;

  [[nodiscard]] const std::vector<Need>& needs() const { return shape->variants[variant].needs; }

  friend std::strong_ordering operator<=>(const Use& left, const Use& right) {
    if (left.shape != right.shape) return left.shape->id <=> right.shape->id;
    return std::pair{left.variant, left.priority} <=> std::pair{right.variant, right.priority};
  }
  bool operator==(const Use&) const = default;
};

class Shapes {
 public:
  Shapes();

  // `kin` is for a task that runs again.
  std::shared_ptr<const Shape> of(const pb::TaskSpec& task, bool is_plain, ShapeId kin = {},
                                  WorkerId shuns = {});
  Amounts stock_of(const pb::WorkerConfig& config);

  [[nodiscard]] std::size_t resources() const { return names_.size(); }
  [[nodiscard]] const std::string& name_of(ResourceId resource) const { return names_[resource]; }
  // It must be a resource of some worker.
  [[nodiscard]] ResourceId id_of(const std::string& name) const { return numbers_.at(name); }

 private:
  ResourceId number(std::string_view resource);
  Shape make(const pb::TaskSpec& task, bool is_plain);

  std::map<std::string, ResourceId, std::less<>> numbers_;
  std::vector<std::string> names_;
  std::map<std::string, std::weak_ptr<const Shape>> by_request_;
  std::size_t sweep_at_ = 0;
  ShapeId last_id_{};
};

}  // namespace towline::core
