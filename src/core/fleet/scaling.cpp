// How the fleet asks for allocations, and gives them up.
#include <algorithm>

#include "base/duration.hpp"
#include "base/text.hpp"
#include "core/fleet/fleet.hpp"
#include "core/fleet/spec.hpp"

namespace towline::core {
namespace {

constexpr int kLeastTicksAsSurplus = 3;

}  // namespace

std::map<QueueId, QueuePlan> Fleet::make_plans(Instant now) const {
  std::vector<Supply> supplies;
  for (const auto& [id, record] : state_.queues().all()) {
    if (record.is_listed()) supplies.push_back(supply_of(now, record));
  }
  return plan_fleet(state_, supplies);
}

Supply Fleet::supply_of(Instant now, const QueueRecord& record) const {
  const Desk& desk = desks_.at(record.id());
  Supply supply{&record};
  for (const auto& [number, allocation] : record.open) {
    if (!record.wants(allocation) || has_ended(allocation) || is_overdue(now, allocation)) continue;
    const Crew crew = crew_of(allocation);
    if (!crew.departed.empty() || crew.size() >= allocation.nodes()) continue;
    const bool is_late =
        allocation.state() == pb::Allocation::QUEUED &&
        (record.queue.is_paused() || now >= desk.tracks.at(number).known_at + tuning_.boot_timeout);
    supply.arrivals.push_back(
        {&allocation, allocation.nodes() - static_cast<std::uint32_t>(crew.size()), is_late});
  }
  std::ranges::stable_partition(supply.arrivals,
                                [](const auto& each) { return !is_waiting(*each.allocation); });

  const Line& launches = desk.line(Kind::launch);
  const bool is_probing = is_protected(record) && !supply.arrivals.empty();
  // A launch that is under way keeps the queue's place before later ones.
  supply.may_launch = owner_.may_dispatch() && !record.queue.is_paused() && !is_probing &&
                      now >= std::max(launches.not_before, desk.held_until) &&
                      (!record.is_in_doubt() || launches.busy_since);
  return supply;
}

void Fleet::follow(Now now, const QueueRecord& record, const QueuePlan& plan) {
  Desk& desk = desks_.at(record.id());
  desk.is_needed = plan.is_needed;
  // It is kept as long as an idle worker would be, so that a lull does not cost its place in line.
  const Duration grace =
      std::max(Duration{record.limits().idle_timeout()}, kLeastTicksAsSurplus * tuning_.tick);
  for (const auto& [number, allocation] : record.open) {
    Deadline& since = track_of(allocation).surplus_since;
    const bool is_surplus = plan.surplus.contains(number) && !record.queue.is_paused();
    since = is_surplus ? since.value_or(now.instant) : Deadline{};
    // Without its id, we would not know its workers if they were here and busy.
    if (!record.wants(allocation) || allocation.id().empty()) continue;
    if (plan.excess.contains(number)) {
      give_back(now, allocation, "it was over the queue's limits");
    } else if (since && now.instant < *since + grace) {
      plan_by(*since + grace);
    } else if (since) {
      give_back(now, allocation, "it was no longer needed");
    } else if (is_overdue(now.instant, allocation) && crew_of(allocation).present.empty()) {
      give_back(
          now, allocation,
          fmt::format("it ran for {} without a worker", format_duration(tuning_.boot_timeout)));
      count_boot_failure(now, record, allocation);
    }
  }

  if (plan.nodes == 0) return;
  const Instant free_at = std::max(desk.line(Kind::launch).not_before, desk.held_until);
  if (free_at > now.instant) plan_by(free_at);
  if (plan.may_launch && free_at <= now.instant && !record.is_in_doubt()) {
    launch(now, record, plan.nodes);
  }
}

void Fleet::launch(Now now, const QueueRecord& record, std::uint32_t nodes) {
  pb::Allocation allocation;
  allocation.set_queue(raw(record.id()));
  allocation.set_number(record.queue.last_number() + 1);
  allocation.set_token(random_.nonzero());
  allocation.set_nodes(nodes);
  allocation.set_life(worker_life(record.limits()).count());
  allocation.set_directory(directory_ + "/" + directory_of(record.queue, allocation));
  allocation.set_after_worker(raw(state_.last_worker()));
  allocation.set_queued_at(to_unix_ns(now.wall));
  desks_.at(record.id()).tracks[allocation.number()] = {};
  update(now, allocation);
  call(now.instant, record, Kind::launch, {allocation});
}

void Fleet::on_launched(Now now, const QueueRecord& record, pb::Allocation allocation,
                        const ProviderAnswer& answer) {
  Track& track = track_of(allocation);
  track.known_at = now.instant;
  track.was_refused = answer.is_refusal;
  if (!answer.sightings.empty()) {
    poll_soon(now.instant, record.id());
    plan_by(now.instant);
    return adopt(now, std::move(allocation), answer.sightings.front().id);
  }
  // Even a refusal is checked, since wrappers of `sbatch` can fail after they have submitted.
  desks_.at(record.id()).poll_at = now.instant;
  answer_trial(record, answer.error);
}

void Fleet::give_back(Now now, pb::Allocation allocation, std::string why) {
  if (allocation.is_unwanted()) return;
  allocation.set_is_unwanted(true);
  if (!has_ended(allocation)) allocation.set_remark(std::move(why));
  update(now, allocation);
}

void Fleet::count_boot_failure(Now now, const QueueRecord& record,
                               const pb::Allocation& allocation) {
  if (allocation.has_booted()) return;
  pb::Queue queue = record.queue;
  queue.set_boot_failures(queue.boot_failures() + 1);
  const std::size_t came = crew_of(allocation).size();
  queue.set_last_boot_failure(fmt::format(
      "{2} registered from allocation {0} ({1}); see `towline alloc log {0} stderr`",
      allocation.id(), allocation.remark(),
      came == 0 ? "no worker" : fmt::format("only {} of {} workers", came, allocation.nodes())));
  complain(now, record, queue.last_boot_failure());
  update(now, std::move(queue));
  desks_.at(record.id()).held_until = now.instant + pause_after_boot_failures(record);
  if (record.queue.boot_failures() != tuning_.most_boot_failures) return;
  owner_.note(
      Level::error,
      fmt::format("Allocation queue {0} is now protected, and tries only once in {1}; after a "
                  "fix, run `towline alloc resume {0}`",
                  raw(record.id()), format_duration(tuning_.probe_interval())));
}

Duration Fleet::pause_after_boot_failures(const QueueRecord& record) const {
  const std::uint32_t failures = record.queue.boot_failures();
  if (failures == 0) return {};
  return is_protected(record) ? tuning_.probe_interval() : tuning_.backoff(failures);
}

bool Fleet::is_protected(const QueueRecord& record) const {
  return record.queue.boot_failures() >= tuning_.most_boot_failures;
}

// Whether it is too late for more of its workers to be expected.
bool Fleet::is_overdue(Instant now, const pb::Allocation& allocation) const {
  const Track& track = desks_.at(QueueId{allocation.queue()}).tracks.at(allocation.number());
  return allocation.state() == pb::Allocation::RUNNING && track.running_since &&
         now >= *track.running_since + tuning_.boot_timeout;
}

}  // namespace towline::core
