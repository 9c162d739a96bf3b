// What follows from the terms of a task or a lease.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.hpp"
#include "base/time.hpp"
#include "model.pb.h"

namespace towline::core {

inline constexpr Duration kDefaultGrace = 30s;
inline constexpr Duration kDefaultLeaseWait = 2min;

Result<> validate_terms(const pb::TaskSpec& task);

inline bool asks_for_cards(const pb::TaskSpec& task) { return task.terms().count() > 0; }
inline Duration grace_of(const pb::TaskSpec& task) {
  return task.terms().has_grace() ? span_from(task.terms().grace()) : kDefaultGrace;
}
// A task that cannot run again would be lost by a drain. A lease has its owner to see to that.
inline bool is_pinned(const pb::TaskSpec& task) {
  return task.terms().is_pinned() || (task.never_restart() && !task.has_lease());
}

inline bool never_waits(const pb::TaskSpec& task) {
  return task.lease().has_wait() && task.lease().wait() == 0;
}

// How long it waits for its first grant. This is the only rule, for any number of cards.
std::optional<Duration> longest_wait(const pb::TaskSpec& task, Duration lease_wait);

// Equal for processes that run on one boot of one machine.
std::string_view machine_of(std::string_view pid_space);

// "interactive".
std::string name_of(pb::Terms::Class rank);
// "gpu0,gpu1", or "2 cards", with the size if it has one.
std::string describe_cards(const pb::Terms& terms);
// "10.0 GiB", "300 MiB".
std::string format_memory(std::uint64_t bytes);

}  // namespace towline::core
