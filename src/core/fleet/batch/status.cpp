// How a desk says why a batch queue is or is not submitting.
#include <algorithm>

#include "base/duration.hpp"
#include "base/text.hpp"
#include "core/fleet/batch/desk.hpp"
#include "core/fleet/spec.hpp"

namespace towline::core {

void BatchDesk::explain(Now now, const QueuePlan& plan, pb::QueueInfo& info) const {
  info.set_is_protected(is_protected());
  info.set_status(status(now.instant, plan));
  info.set_is_in_trouble(is_in_trouble(now.instant, plan));

  const Line& launches = line(Kind::launch);
  if (plan.nodes == 0 || record_.queue.is_paused() || launches.busy_since) return;
  Instant next = std::max({now.instant, launches.not_before, held_until_});
  if (record_.is_in_doubt()) next = std::max(next, poll_at_.value_or(next));
  if (next == now.instant && !plan.may_launch && !record_.is_in_doubt()) return;
  if (next == now.instant) next = std::max(next, office_.plan_at.value_or(next));
  info.set_next_try_at(to_unix_ns(now.wall + (next - now.instant)));
}

std::string BatchDesk::status(Instant now, const QueuePlan& plan) const {
  const std::string_view manager = name_of(record_.spec().manager());
  if (const Deadline since = line(Kind::launch).busy_since) {
    return fmt::format("is submitting, and has waited {} for {}", format_roughly(now - *since),
                       manager);
  }
  if (record_.queue.is_paused()) {
    return fmt::format(
        "is not submitting, because it is paused; `towline alloc resume {}` ends that",
        raw(record_.id()));
  }
  if (is_in_trouble(now, plan)) {
    return "is not submitting, because " + explain_hold(now);
  }
  if (plan.reason == QueuePlan::Reason::wanted) {
    return fmt::format("is about to submit an allocation for {}", counted(plan.nodes, "worker"));
  }
  return fmt::format("is not submitting, because {}{}", explain_demand(plan), first_waiting());
}

bool BatchDesk::is_in_trouble(Instant now, const QueuePlan& plan) const {
  if (record_.queue.is_paused() || line(Kind::launch).busy_since) {
    return false;
  }
  return (plan.nodes > 0 || is_protected() || record_.is_in_doubt()) && !explain_hold(now).empty();
}

// Empty if it is free to submit.
std::string BatchDesk::explain_hold(Instant now) const {
  const Line& launches = line(Kind::launch);
  const std::string_view manager = name_of(record_.spec().manager());
  const std::string failures = counted(record_.queue.boot_failures(), "allocation");
  if (!owner_.may_dispatch()) {
    return "the server cannot hand out tasks; `towline server info` says why";
  }
  if (is_protected()) {
    return fmt::format(
        "it is protected: {} in a row ended before their workers had registered. It tries one "
        "at a time, once in {}; after a fix, run `towline alloc resume {}`",
        failures, format_duration(tuning_.probe_interval()), raw(record_.id()));
  }
  if (record_.is_in_doubt() && !tracks_.rbegin()->second.was_refused) {
    return fmt::format(
        "its last submission got no clear answer, and {} may have taken it; it looks for that job "
        "until it knows, or until `towline alloc resume {}`",
        manager, raw(record_.id()));
  }
  if (record_.is_in_doubt() || now < launches.not_before) {
    return fmt::format("{} in a row failed", counted(launches.failures, "submission"));
  }
  if (now >= held_until_) return "";
  if (record_.queue.boot_failures() > 0) return failures + " ended with workers missing";
  return fmt::format("{} in a row ran none of the tasks that wait",
                     counted(fruitless_, "allocation"));
}

std::string BatchDesk::first_waiting() const {
  for (const auto& [number, allocation] : record_.open) {
    const std::string& detail = tracks_.at(number).detail;
    if (detail.empty() || !record_.wants(allocation) || is_any_in_contact(crew_of(allocation))) {
      continue;
    }
    return fmt::format("; allocation {} is {}", allocation.id(), detail);
  }
  return "";
}

}  // namespace towline::core
