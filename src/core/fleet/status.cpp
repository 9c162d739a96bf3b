// How the fleet says why a queue is or is not submitting.
#include <algorithm>

#include "base/duration.hpp"
#include "base/text.hpp"
#include "core/fleet/fleet.hpp"
#include "core/fleet/spec.hpp"

namespace towline::core {
namespace {

using Reason = QueuePlan::Reason;

// Of the ready tasks that the queue cannot serve, if there are any.
std::string first_misfit(const State& state, const QueueRecord& record) {
  const Prospect prospect = prospect_of(record, state.shapes());
  for (const auto& [id, line] : state.ready().lines()) {
    if (const auto objection = prospect.objection(*line.shape, state.shapes())) {
      const JobId job = line.buckets.begin()->second.lots.begin()->first.job;
      const bool is_about_nodes = record.queue.has_seen() && objection->contains("its workers");
      return fmt::format(
          "; job {} gets no allocation from it, because a task {}{}", raw(job), *objection,
          is_about_nodes
              ? fmt::format(" (if others would, `towline alloc resume {}` makes it look again)",
                            raw(record.id()))
              : "");
    }
  }
  return "";
}

}  // namespace

pb::QueueInfo Fleet::describe(Now now, const QueueRecord& record, const QueuePlan& plan) const {
  const Desk& desk = desks_.at(record.id());
  pb::QueueInfo info;
  *info.mutable_queue() = record.queue;
  info.set_is_protected(is_protected(record));
  info.set_status(explain(now.instant, record, plan) + first_misfit(state_, record));
  info.set_is_in_trouble(is_in_trouble(now.instant, record, plan));
  info.set_last_error(desk.last_error);
  info.set_last_error_at(to_unix_ns(desk.last_error_at));

  const Line& launches = desk.line(Kind::launch);
  if (plan.nodes == 0 || record.queue.is_paused() || launches.busy_since) return info;
  Instant next = std::max({now.instant, launches.not_before, desk.held_until});
  if (record.is_in_doubt()) next = std::max(next, desk.poll_at.value_or(next));
  if (next == now.instant && !plan.may_launch && !record.is_in_doubt()) return info;
  if (next == now.instant) next = std::max(next, plan_at_.value_or(next));
  info.set_next_try_at(to_unix_ns(now.wall + (next - now.instant)));
  return info;
}

std::string Fleet::explain(Instant now, const QueueRecord& record, const QueuePlan& plan) const {
  const std::string_view manager = name_of(record.spec().manager());
  if (const Deadline since = desks_.at(record.id()).line(Kind::launch).busy_since) {
    return fmt::format("is submitting, and has waited {} for {}", format_roughly(now - *since),
                       manager);
  }
  if (record.queue.is_paused()) {
    return fmt::format(
        "is not submitting, because it is paused; `towline alloc resume {}` ends that",
        raw(record.id()));
  }
  if (is_in_trouble(now, record, plan)) {
    return "is not submitting, because " + explain_hold(now, record);
  }
  const auto because = [&](std::string_view why) {
    return fmt::format("is not submitting, because {}{}", why, first_waiting(record));
  };
  switch (plan.reason) {
    case Reason::wanted:
      return fmt::format("is about to submit an allocation for {}", counted(plan.nodes, "worker"));
    case Reason::no_tasks:
      return because("no task is ready and without a worker");
    case Reason::no_fit:
      return because("no ready task fits");
    case Reason::taken:
      return because(plan.is_needed ? "enough workers are on their way for the ready tasks"
                                    : "other queues have workers on their way for the ready tasks");
    case Reason::underused:
      return because("the ready tasks would not fill a worker to its --min-utilization");
    case Reason::backlog_full:
      return because(fmt::format("its --backlog of {} is full", record.limits().backlog()));
    case Reason::at_cap:
      break;
  }
  return because(fmt::format("the next allocation would exceed its --max-worker-count of {}",
                             record.limits().max_worker_count()));
}

bool Fleet::is_in_trouble(Instant now, const QueueRecord& record, const QueuePlan& plan) const {
  if (record.queue.is_paused() || desks_.at(record.id()).line(Kind::launch).busy_since) {
    return false;
  }
  return (plan.nodes > 0 || is_protected(record) || record.is_in_doubt()) &&
         !explain_hold(now, record).empty();
}

// Empty if it is free to submit.
std::string Fleet::explain_hold(Instant now, const QueueRecord& record) const {
  const Desk& desk = desks_.at(record.id());
  const Line& launches = desk.line(Kind::launch);
  const std::string_view manager = name_of(record.spec().manager());
  const std::string failures = counted(record.queue.boot_failures(), "allocation");
  if (!owner_.may_dispatch()) {
    return "the server cannot hand out tasks; `towline server info` says why";
  }
  if (is_protected(record)) {
    return fmt::format(
        "it is protected: {} in a row ended before their workers had registered. It tries one "
        "at a time, once in {}; after a fix, run `towline alloc resume {}`",
        failures, format_duration(tuning_.probe_interval()), raw(record.id()));
  }
  if (record.is_in_doubt() && !desk.tracks.rbegin()->second.was_refused) {
    return fmt::format(
        "its last submission got no clear answer, and {} may have taken it; it looks for that job "
        "until it knows, or until `towline alloc resume {}`",
        manager, raw(record.id()));
  }
  if (record.is_in_doubt() || now < launches.not_before) {
    return fmt::format("{} in a row failed", counted(launches.failures, "submission"));
  }
  if (now >= desk.held_until) return "";
  if (record.queue.boot_failures() > 0) return failures + " ended with workers missing";
  return fmt::format("{} in a row ran none of the tasks that wait",
                     counted(desk.fruitless, "allocation"));
}

std::string Fleet::first_waiting(const QueueRecord& record) const {
  for (const auto& [number, allocation] : record.open) {
    const std::string& detail = desks_.at(record.id()).tracks.at(number).detail;
    if (detail.empty() || !record.wants(allocation) || is_any_in_contact(crew_of(allocation))) {
      continue;
    }
    return fmt::format("; allocation {} is {}", allocation.id(), detail);
  }
  return "";
}

}  // namespace towline::core
