#include "core/fleet/desk.hpp"

#include <algorithm>

#include "core/fleet/spec.hpp"
#include "core/model/resources.hpp"

namespace towline::core {
namespace {

// One node that lacks its GPU must not rule out the tasks that would fetch a better one.
void widen(pb::Hardware& seen, pb::Hardware hardware) {
  for (const pb::Resource& earlier : seen.resources()) {
    if (total_of(hardware, earlier.name()) >= total_of(earlier)) continue;
    auto& resources = *hardware.mutable_resources();
    const auto same = std::ranges::find(resources, earlier.name(), &pb::Resource::name);
    *(same != resources.end() ? &*same : resources.Add()) = earlier;
    hardware.clear_couplings();
  }
  std::sort(hardware.mutable_resources()->begin(), hardware.mutable_resources()->end(),
            [](const auto& left, const auto& right) { return left.name() < right.name(); });
  seen = std::move(hardware);
}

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

Desk::Desk(Office& office, const QueueRecord& record)
    : office_(office), record_(record), last_error_(record.queue.last_boot_failure()) {}

pb::QueueInfo Desk::describe(Now now, const QueuePlan& plan) const {
  pb::QueueInfo info;
  *info.mutable_queue() = record_.queue;
  info.set_last_error(last_error_);
  info.set_last_error_at(to_unix_ns(last_error_at_));
  explain(now, plan, info);
  *info.mutable_status() += first_misfit(office_.state, record_);
  return info;
}

std::string Desk::explain_demand(const QueuePlan& plan) const {
  using enum QueuePlan::Reason;
  switch (plan.reason) {
    case no_tasks:
      return "no task is ready and without a worker";
    case no_fit:
      return "no ready task fits";
    case underused:
      return "the ready tasks would not fill a worker to its --min-utilization";
    case backlog_full:
      return fmt::format("its --backlog of {} is full", record_.limits().backlog());
    case at_cap:
      return fmt::format("the next {} would exceed its --max-worker-count of {}",
                         record_.is_in_cloud() ? "instance" : "allocation",
                         record_.limits().max_worker_count());
    default:
      return plan.is_needed ? "enough workers are on their way for the ready tasks"
                            : "other queues have workers on their way for the ready tasks";
  }
}

void Desk::update(Now now, pb::Queue queue) {
  if (queue.SerializeAsString() == record_.queue.SerializeAsString()) return;
  pb::Fact fact;
  *fact.mutable_queue() = std::move(queue);
  owner_.record(now, std::move(fact));
}

void Desk::record_complaint(Now now, std::string error) {
  if (last_error_ != error && !record_.queue.is_trial()) {
    owner_.note(Level::warn, fmt::format("Allocation queue {}: {}", raw(record_.id()), error));
  }
  last_error_ = std::move(error);
  last_error_at_ = now.wall;
}

void Desk::answer_trial(const std::optional<std::string>& error) {
  for (const Asker& asker : std::exchange(askers, {})) {
    owner_.send_when_durable(error ? asker.refuse(*error) : asker.answer({}));
  }
}

void Desk::learn_hardware(Now now, const Stint& worker) {
  pb::Queue queue = record_.queue;
  widen(*queue.mutable_seen(), hardware_of(office_.state.config_of(worker)));
  update(now, std::move(queue));
}

// Workers can register and still be of no use, for reasons that demand does not foresee.
void Desk::judge_yield(Instant now, const Crew& crew) {
  if (crew.has_worked()) {
    fruitless_ = 0;
  } else if (is_needed_) {
    held_until_ = std::max(held_until_, now + tuning_.backoff(++fruitless_));
  }
}

bool Desk::is_any_in_contact(const Crew& crew) const {
  return std::ranges::any_of(
      crew.present, [&](const WorkerRecord* each) { return owner_.is_in_contact(each->id); });
}

}  // namespace towline::core
