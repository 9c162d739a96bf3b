#include "core/fleet/cloud_desk.hpp"

#include <algorithm>

#include "base/duration.hpp"
#include "base/text.hpp"
#include "core/cloud/recipe.hpp"
#include "core/fleet/spec.hpp"

namespace towline::core {
namespace {

std::uint32_t left_of(std::uint64_t limit, std::uint64_t used) {
  return static_cast<std::uint32_t>(limit - std::min(limit, used));
}

}  // namespace

CloudDesk::CloudDesk(Instant now, Office& office, const QueueRecord& record)
    : Desk(office, record),
      pool_(now, record, *this,
            {office.tuning, office.random.next(), office.directory + "/instances"}) {}

void CloudDesk::start_trial(Now /*now*/) { call({CloudCall::Kind::check, record_.queue}); }

void CloudDesk::on_answer(Now now, const CloudCall& call, const CloudAnswer& answer) {
  office_.call_by(now.instant);
  if (call.kind == CloudCall::Kind::check) {
    return answer_trial(answer.faults.empty() ? std::nullopt
                                              : std::optional{core::describe(answer.faults[0])});
  }
  pool_.on_answer(now, call, answer);
}

void CloudDesk::make_calls(Now now) {
  if (record_.queue.is_trial()) return;
  if (record_.queue.is_removed()) pool_.close_down(now, "its queue was removed");
  pool_.settle(now);
  office_.call_by(pool_.next_deadline());
}

Supply CloudDesk::supply(Instant now) const {
  Supply::Instances instances{.coming = pool_.on_order()};
  for (const auto& [number, instance] : record_.open) {
    if (instance.is_unwanted() || !instance.instance().event().empty()) continue;
    if (!instance.has_booted()) ++instances.coming;
    for (const WorkerRecord* worker : crew_of(instance).present) {
      if (worker->is_idle() && !worker->dismissed_as && !worker->is_benched()) ++instances.idle;
    }
  }
  instances.under_cap = left_of(worker_cap(record_.limits()), pool_.size());
  instances.under_backlog = left_of(most_booting(), instances.coming);
  // An order that is under way keeps the queue's place before later ones.
  return {.record = &record_,
          .may_launch = owner_.may_dispatch() && !record_.queue.is_paused() &&
                        free_at(now) <= now && !pool_.next_try(),
          .instances = instances};
}

// An image that has not proven itself costs no more instances than it takes to protect the queue.
std::uint32_t CloudDesk::most_booting() const {
  const pb::QueueLimits& limits = record_.limits();
  const std::uint32_t most = limits.backlog() * limits.max_workers_per_alloc();
  if (record_.queue.has_seen() && record_.queue.boot_failures() == 0) return most;
  return std::clamp(left_of(tuning_.most_instance_failures, record_.queue.boot_failures()), 1U,
                    most);
}

Instant CloudDesk::free_at(Instant now) const {
  const auto hold = pool_.hold(now);
  return std::max(held_until_, hold ? hold->until : now);
}

void CloudDesk::follow(Now now, const QueuePlan& plan) {
  is_needed_ = plan.is_needed;
  shed_excess(now);
  for (const auto& [number, instance] : record_.open) {
    if (!instance.instance().event().empty()) direct_crew(now, instance);
  }
  if (plan.nodes == 0) return;
  if (free_at(now.instant) > now.instant) return office_.plan_by(free_at(now.instant));
  if (!plan.may_launch || !pool_.may_order(now.instant)) return;

  const pb::QueueLimits& limits = record_.limits();
  pb::Order wish;
  wish.set_count(std::min(plan.nodes, limits.max_workers_per_alloc()));
  wish.set_life(worker_life(limits).count());
  wish.set_walltime(limits.walltime());
  wish.set_idle_timeout(limits.idle_timeout());
  pool_.order(now, std::move(wish));
}

// After the cap was lowered. Those that work stay.
void CloudDesk::shed_excess(Now now) {
  auto wanted = static_cast<std::uint64_t>(std::ranges::count_if(
      record_.open, [](const auto& entry) { return !entry.second.is_unwanted(); }));
  for (auto each = record_.open.rbegin();
       each != record_.open.rend() && wanted > worker_cap(record_.limits()); ++each) {
    if (each->second.is_unwanted() || each->second.has_booted()) continue;
    pool_.release(now, each->first, "it was over the queue's limits", Pool::Ending::routine);
    --wanted;
  }
}

void CloudDesk::on_worker(Now now, WorkerId worker, const pb::Allocation& allocation) {
  const std::uint32_t number = allocation.number();
  const Crew crew = crew_of(allocation);
  if (!allocation.has_booted()) learn_hardware(now, crew.any());
  pool_.on_booted(now, number);
  direct_crew(now, allocation);
  if (!owner_.is_in_contact(worker)) pool_.look_soon(now.instant);
  office_.call_by(pool_.next_deadline());
  if (!crew.present.empty() || allocation.is_unwanted()) return;

  // Instances go idle together, which is one sign and not many.
  if (crew.has_worked() || now.instant >= held_until_) judge_yield(now.instant, crew);
  const Stint& last = *crew.departed.back();
  if (last.departure == pb::HEARTBEAT_LOST) {
    return pool_.release(now, number, "its worker stayed out of contact", Pool::Ending::unlucky);
  }
  // It ends itself, after it has sent its log and run the stop command.
  const Duration delay =
      record_.spec().stop_command().empty() ? tuning_.health_interval() : tuning_.orphan_grace();
  if (last.has_crashed()) {
    return pool_.release(now, number, "its worker died", Pool::Ending::unlucky, delay);
  }
  const std::string& event = allocation.instance().event();
  pool_.release(now, number, event.empty() ? "its worker ended" : event, Pool::Ending::routine,
                delay);
}

// Only `terminated` proves that its processes are dead. While it shuts down they may still run.
void CloudDesk::direct_crew(Now now, const pb::Allocation& instance) {
  for (const WorkerRecord* worker : crew_of(instance).present) {
    if (instance.instance().phase() == pb::Instance::TERMINATED) {
      if (instance.is_gone()) {
        owner_.give_up(now, worker->id, instance.state() != pb::Allocation::FAILED);
      }
    } else if (instance.is_unwanted()) {
      if (!office_.is_winding_down) owner_.dismiss(now, worker->id);
    } else if (!instance.instance().event().empty()) {
      owner_.drain(worker->id);
      if (worker->is_idle()) owner_.dismiss(now, worker->id);
    }
  }
}

// Unlike the nodes of a batch job, instances can come up minutes apart.
bool CloudDesk::is_gathering() const {
  const auto is_booting = [](const auto& entry) {
    return !entry.second.has_booted() && !entry.second.is_unwanted();
  };
  const auto is_gang = [](const auto& entry) { return entry.second.shape->is_multi_node(); };
  return is_needed_ && std::ranges::any_of(office_.state.ready().lines(), is_gang) &&
         (record_.queue.has_order() || std::ranges::any_of(record_.open, is_booting));
}

void CloudDesk::on_resumed(Now now) {
  held_until_ = now.instant;
  fruitless_ = 0;
  pool_.forgive(now);
}

bool CloudDesk::is_clear() const {
  return askers.empty() && pool_.size() == 0 && !record_.queue.has_order() && !pool_.is_calling();
}

std::vector<std::string> CloudDesk::leftovers() const {
  std::vector<std::string> left = pool_.leftovers();
  for (std::string& each : left) each += " in EC2's " + record_.spec().recipe().region();
  if (left.empty()) return left;
  left.back() += fmt::format(
      " ({}one that has not booted cannot end itself, so see that they go, or use `aws ec2 "
      "terminate-instances`)",
      last_error().empty() ? "" : last_error() + "; ");
  return left;
}

void CloudDesk::store(Now now, pb::Queue queue) {
  // What a launch has left of the demand is asked for at once, in another market if need be.
  if (record_.queue.has_order() && !queue.has_order()) office_.plan_by(now.instant);
  update(now, std::move(queue));
}

void CloudDesk::store(Now now, pb::Allocation instance) {
  // Its workers go first, or a crash in between would leave them to their leases.
  direct_crew(now, instance);
  pb::Fact fact;
  *fact.mutable_allocation() = std::move(instance);
  owner_.record(now, std::move(fact));
  office_.call_by(now.instant);
  office_.plan_by(now.instant + tuning_.tick);
}

void CloudDesk::call(CloudCall call) { owner_.send_when_durable(to_provider(std::move(call))); }

void CloudDesk::note(Level level, std::string text) {
  owner_.note(level, fmt::format("Allocation queue {} {}", raw(record_.id()), text));
}

Pool::Presence CloudDesk::presence_on(const pb::Allocation& instance) const {
  const Crew crew = crew_of(instance);
  if (crew.present.empty()) return Pool::Presence::none;
  return is_any_in_contact(crew) ? Pool::Presence::in_contact : Pool::Presence::silent;
}

void CloudDesk::explain(Now now, const QueuePlan& plan, pb::QueueInfo& info) const {
  info.set_is_protected(pool_.is_protected());
  info.set_instances(static_cast<std::uint32_t>(record_.open.size()));
  info.set_instance_hours(instance_hours(record_, now.wall));
  const bool wants_to = plan.nodes > 0 || pool_.is_protected() || pool_.next_try();
  const std::string hold = wants_to ? explain_hold(now.instant) : "";
  if (record_.queue.has_order() && !pool_.next_try()) {
    info.set_status("is launching " + counted(record_.queue.order().count(), "instance"));
  } else if (record_.queue.is_paused()) {
    info.set_status(
        fmt::format("is not launching, because it is paused; `towline alloc resume {}` ends that",
                    raw(record_.id())));
  } else if (!hold.empty()) {
    info.set_status("is not launching, because " + hold);
    info.set_is_in_trouble(true);
    const Instant next = std::max(pool_.next_try().value_or(free_at(now.instant)), now.instant);
    info.set_next_try_at(to_unix_ns(now.wall + (next - now.instant)));
  } else if (plan.nodes > 0) {
    info.set_status("is about to launch " + counted(plan.nodes, "instance"));
  } else if (plan.reason == QueuePlan::Reason::backlog_full &&
             (!record_.queue.has_seen() || record_.queue.boot_failures() > 0)) {
    info.set_status("is not launching, because it first waits to see an instance come up");
  } else {
    info.set_status("is not launching, because " + explain_demand(plan));
  }
}

// Empty if it is free to launch.
std::string CloudDesk::explain_hold(Instant now) const {
  if (!owner_.may_dispatch()) {
    return "the server cannot hand out tasks; `towline server info` says why";
  }
  if (pool_.next_try()) {
    return fmt::format("its request for {} has had no clear answer yet",
                       counted(record_.queue.order().count(), "instance"));
  }
  if (pool_.is_protected()) {
    return fmt::format(
        "it is protected: {} in a row never came up, and `towline alloc log INSTANCE stderr` may "
        "say why; without a log, they could not reach the server's worker port. It tries one at a "
        "time, once in {}; after a fix, run `towline alloc resume {}`",
        counted(record_.queue.boot_failures(), "instance"),
        format_duration(tuning_.probe_interval()), raw(record_.id()));
  }
  if (const auto hold = pool_.hold(now)) {
    return hold->cause == Pool::Hold::Cause::capacity
               ? "EC2 has no capacity for any of its instance types and subnets, or you have no "
                 "quota"
               : fmt::format("its last launch failed ({})", hold->code);
  }
  return now < held_until_ ? "its last instances ran none of the tasks that wait" : "";
}

}  // namespace towline::core
