#include "core/cards/terms.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "core/cards/fit.hpp"
#include "core/cards/window.hpp"

namespace towline::core {
namespace {

Result<> validate_card_request(const pb::TaskSpec& task) {
  const pb::Terms& terms = task.terms();
  if (terms.count() > limits::kCards) {
    return fail("at most {} cards can be asked for", limits::kCards);
  }
  const auto is_long = [](const std::string& name) {
    return name.size() > limits::kQueueNameBytes;
  };
  if ((!terms.names().empty() && std::cmp_not_equal(terms.names_size(), terms.count())) ||
      std::ranges::any_of(terms.names(), is_long) || terms.memory() > limits::kFileBytes ||
      !pb::Terms::Class_IsValid(terms.rank())) {
    return fail("the request for cards is malformed");
  }
  if (task.variants_size() > 1) return fail("a task that asks for cards can have only one request");
  for (const pb::Variant& variant : task.variants()) {
    if (variant.nodes() > 0) return fail("--nodes takes whole workers, with all their cards");
    for (const pb::Need& need : variant.needs()) {
      if (!is_gpu_resource(need.resource())) continue;
      return fail("ask either for cards or for the resource {}, and not for both", need.resource());
    }
  }
  return {};
}

}  // namespace

Result<> validate_terms(const pb::TaskSpec& task) {
  const pb::Terms& terms = task.terms();
  if (terms.has_window()) TRY(validate(terms.window()));
  if (terms.has_window() && terms.is_pinned()) {
    return fail("what is pinned cannot be drained when its window closes; drop one of the two");
  }
  if (terms.grace() < 0 || Duration{terms.grace()} > 24h) return fail("the grace is at most a day");
  if (Duration{task.lease().wait()} > limits::kDuration) return fail("the wait is out of range");
  if (asks_for_cards(task)) return validate_card_request(task);
  if (task.has_lease() || terms.is_pinned() || terms.rank() != pb::Terms::BATCH) {
    return fail("a class or a pin is about cards; ask for those with --gpus or --gpu");
  }
  return {};
}

std::optional<Duration> longest_wait(const pb::TaskSpec& task, Duration lease_wait) {
  const pb::LeaseSpec& lease = task.lease();
  if (lease.has_wait()) {
    return lease.wait() < 0 ? std::nullopt : std::optional{span_from(lease.wait())};
  }
  return task.has_lease() && !task.terms().has_window() ? std::optional{lease_wait} : std::nullopt;
}

std::string_view machine_of(std::string_view pid_space) {
  return pid_space.substr(0, pid_space.rfind(' '));
}

std::string name_of(pb::Terms::Class rank) { return in_lower_case(pb::Terms::Class_Name(rank)); }

std::string describe_cards(const pb::Terms& terms) {
  const std::string cards = terms.names().empty()
                                ? counted(terms.count(), "card")
                                : fmt::format("{}", fmt::join(terms.names(), ","));
  return terms.memory() == 0 ? cards
                             : fmt::format("{} of {}", format_memory(terms.memory()), cards);
}

std::string format_memory(std::uint64_t bytes) {
  const double mebibytes = static_cast<double>(bytes) / limits::kMiB;
  if (mebibytes < limits::kKiB) return fmt::format("{:.0f} MiB", mebibytes);
  return fmt::format("{:.1f} GiB", mebibytes / limits::kKiB);
}

}  // namespace towline::core
