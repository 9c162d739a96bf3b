// How a batch queue's desk asks for allocations, and gives them up.
#include <algorithm>

#include "base/duration.hpp"
#include "core/fleet/batch/desk.hpp"
#include "core/fleet/spec.hpp"

namespace towline::core {
namespace {

constexpr int kLeastTicksAsSurplus = 3;

}  // namespace

Supply BatchDesk::supply(Instant now) const {
  Supply coming{&record_};
  for (const auto& [number, allocation] : record_.open) {
    if (!record_.wants(allocation) || has_ended(allocation) || is_overdue(now, allocation)) {
      continue;
    }
    const Crew crew = crew_of(allocation);
    if (!crew.departed.empty() || crew.size() >= allocation.nodes()) continue;
    const bool is_late =
        allocation.state() == pb::Allocation::QUEUED &&
        (record_.queue.is_paused() || now >= tracks_.at(number).known_at + tuning_.boot_timeout);
    coming.arrivals.push_back(
        {&allocation, allocation.nodes() - static_cast<std::uint32_t>(crew.size()), is_late});
  }
  std::ranges::stable_partition(coming.arrivals,
                                [](const auto& each) { return !is_waiting(*each.allocation); });

  const Line& launches = line(Kind::launch);
  const bool is_probing = is_protected() && !coming.arrivals.empty();
  // A launch that is under way keeps the queue's place before later ones.
  coming.may_launch = owner_.may_dispatch() && !record_.queue.is_paused() && !is_probing &&
                      now >= std::max(launches.not_before, held_until_) &&
                      (!record_.is_in_doubt() || launches.busy_since);
  return coming;
}

void BatchDesk::follow(Now now, const QueuePlan& plan) {
  is_needed_ = plan.is_needed;
  // It is kept as long as an idle worker would be, so that a lull does not cost its place in line.
  const Duration grace =
      std::max(span_from(record_.limits().idle_timeout()), kLeastTicksAsSurplus * tuning_.tick);
  for (const auto& [number, allocation] : record_.open) {
    Deadline& since = track_of(allocation).surplus_since;
    const bool is_surplus = plan.surplus.contains(number) && !record_.queue.is_paused();
    since = is_surplus ? since.value_or(now.instant) : Deadline{};
    // Without its id, we would not know its workers if they were here and busy.
    if (!record_.wants(allocation) || allocation.id().empty()) continue;
    if (plan.excess.contains(number)) {
      give_back(now, allocation, "it was over the queue's limits");
    } else if (since && now.instant < *since + grace) {
      office_.plan_by(*since + grace);
    } else if (since) {
      give_back(now, allocation, "it was no longer needed");
    } else if (is_overdue(now.instant, allocation) && crew_of(allocation).present.empty()) {
      give_back(
          now, allocation,
          fmt::format("it ran for {} without a worker", format_duration(tuning_.boot_timeout)));
      count_boot_failure(now, allocation);
    }
  }

  if (plan.nodes == 0) return;
  const Instant free_at = std::max(line(Kind::launch).not_before, held_until_);
  if (free_at > now.instant) office_.plan_by(free_at);
  if (plan.may_launch && free_at <= now.instant && !record_.is_in_doubt()) {
    launch(now, plan.nodes);
  }
}

void BatchDesk::launch(Now now, std::uint32_t nodes) {
  pb::Allocation allocation;
  allocation.set_queue(raw(record_.id()));
  allocation.set_number(record_.queue.last_number() + 1);
  allocation.set_token(office_.random.nonzero());
  allocation.set_nodes(nodes);
  allocation.set_life(worker_life(record_.limits()).count());
  allocation.set_directory(office_.directory + "/" + directory_of(record_.queue, allocation));
  allocation.set_after_worker(raw(office_.state.last_worker()));
  allocation.set_queued_at(to_unix_ns(now.wall));
  tracks_[allocation.number()] = {};
  update(now, allocation);
  call(now.instant, Kind::launch, {allocation});
}

void BatchDesk::on_launched(Now now, pb::Allocation allocation, const ProviderAnswer& answer) {
  Track& track = track_of(allocation);
  track.known_at = now.instant;
  track.was_refused = answer.is_refusal;
  if (!answer.sightings.empty()) {
    poll_soon(now.instant);
    office_.plan_by(now.instant);
    return adopt(now, std::move(allocation), answer.sightings.front().id);
  }
  // Even a refusal is checked, since wrappers of `sbatch` can fail after they have submitted.
  poll_at_ = now.instant;
  answer_trial(answer.error);
}

void BatchDesk::give_back(Now now, pb::Allocation allocation, std::string why) {
  if (allocation.is_unwanted()) return;
  allocation.set_is_unwanted(true);
  if (!has_ended(allocation)) allocation.set_remark(std::move(why));
  update(now, allocation);
}

void BatchDesk::count_boot_failure(Now now, const pb::Allocation& allocation) {
  if (allocation.has_booted()) return;
  pb::Queue queue = record_.queue;
  queue.set_boot_failures(queue.boot_failures() + 1);
  const std::size_t came = crew_of(allocation).size();
  queue.set_last_boot_failure(fmt::format(
      "{2} registered from allocation {0} ({1}); see `towline alloc log {0} stderr`",
      allocation.id(), allocation.remark(),
      came == 0 ? "no worker" : fmt::format("only {} of {} workers", came, allocation.nodes())));
  record_complaint(now, queue.last_boot_failure());
  update(now, std::move(queue));
  held_until_ = now.instant + pause_after_boot_failures();
  if (record_.queue.boot_failures() != tuning_.most_boot_failures) return;
  owner_.note(
      Level::error,
      fmt::format("Allocation queue {0} is now protected, and tries only once in {1}; after a "
                  "fix, run `towline alloc resume {0}`",
                  raw(record_.id()), format_duration(tuning_.probe_interval())));
}

Duration BatchDesk::pause_after_boot_failures() const {
  const std::uint32_t failures = record_.queue.boot_failures();
  if (failures == 0) return {};
  return is_protected() ? tuning_.probe_interval() : tuning_.backoff(failures);
}

bool BatchDesk::is_protected() const {
  return record_.queue.boot_failures() >= tuning_.most_boot_failures;
}

// Whether it is too late for more of its workers to be expected.
bool BatchDesk::is_overdue(Instant now, const pb::Allocation& allocation) const {
  const Track& track = tracks_.at(allocation.number());
  return allocation.state() == pb::Allocation::RUNNING && track.running_since &&
         now >= *track.running_since + tuning_.boot_timeout;
}

}  // namespace towline::core
