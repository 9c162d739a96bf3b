// What a batch queue's desk concludes about its allocations, from the manager and from workers.
//
// A worker that is in contact outweighs whatever a provider says. A worker that is not is given up
// only if the provider says that its run has ended: a job that is merely missing proves no death.
#include <algorithm>

#include "base/containers.hpp"
#include "base/text.hpp"
#include "core/fleet/batch/desk.hpp"
#include "core/fleet/spec.hpp"
#include "core/model/messages.hpp"

namespace towline::core {
namespace {

using pb::Allocation;

constexpr Duration kEarlyDeath = 1min;

bool has_died_early(const Stint* worker) {
  return worker->has_crashed() && worker->left_at - worker->joined_at < kEarlyDeath;
}

bool has_resigned(const Stint* worker) { return !is_crash(worker->departure.value()); }

}  // namespace

void BatchDesk::on_listed(Now now, const ProviderCall& call, const ProviderAnswer& answer,
                          Instant began_at) {
  std::map<std::uint32_t, const Sighting*> sightings;
  for (const Sighting& sighting : answer.sightings) sightings[sighting.number] = &sighting;
  const Instant as_of = began_at - tuning_.lag;

  for (const Allocation& asked : call.allocations) {
    const Allocation& allocation = record_.open.at(asked.number());
    const Sighting* const* sighting = find_in(sightings, asked.number());
    if (sighting == nullptr) {
      answer.error ? on_unheard_of(now, allocation) : on_missing(now, allocation, as_of);
      continue;
    }
    if (allocation.id().empty()) adopt(now, allocation, (*sighting)->id);
    (*sighting)->standing < Standing::completed ? on_alive(now, allocation, **sighting, as_of)
                                                : on_dead(now, allocation, **sighting);
  }

  const bool is_all_in_sight = std::ranges::all_of(record_.open, [&](const auto& entry) {
    return record_.wants(entry.second) && is_any_in_contact(crew_of(entry.second));
  });
  poll_gap_ =
      std::min(2 * std::max(poll_gap_, tuning_.tick), tuning_.longest_poll_gap(is_all_in_sight));
  poll_at_ = earliest({poll_at_, now.instant + poll_gap_});
}

// Its workers may have come before its id did.
void BatchDesk::adopt(Now now, Allocation allocation, const std::string& id) {
  allocation.set_id(id);
  allocation.set_state(Allocation::QUEUED);
  track_of(allocation).last_join = now.instant;
  update(now, allocation);
  if (record_.is_listed()) {
    owner_.note(Level::info, fmt::format("Allocation queue {} has submitted {} job {}, for {}",
                                         allocation.queue(), name_of(record_.spec().manager()), id,
                                         counted(allocation.nodes(), "worker")));
  }
  review_crew(now, std::move(allocation));
}

void BatchDesk::on_alive(Now now, Allocation allocation, const Sighting& sighting, Instant as_of) {
  Track& track = track_of(allocation);
  track.was_missing = track.is_inherited = false;
  track.detail = sighting.detail;
  if (is_due(track.canceled_at, as_of)) track.canceled_at.reset();  // So it is canceled again.
  if (!record_.wants(allocation) || sighting.standing == Standing::unknown) return;

  if (sighting.standing == Standing::running) {
    if (!track.running_since) track.running_since = now.instant;
    if (is_waiting(allocation)) allocation.set_state(Allocation::RUNNING);
    return update(now, allocation);
  }
  // If it has had workers, it was sent back to wait, and they are dead.
  const Crew crew = crew_of(allocation);
  if (crew.size() > 0 && (as_of < track.last_join || is_any_in_contact(crew))) return;
  for (const WorkerRecord* worker : crew.present) owner_.give_up(now, worker->id, true);
  if (crew.size() > 0) allocation.set_after_worker(raw(office_.state.last_worker()));
  track.running_since = track.deserted_at = std::nullopt;
  allocation.set_state(Allocation::QUEUED);
  allocation.clear_remark();
  update(now, allocation);
  if (sighting.standing != Standing::stuck) return;
  give_back(now, allocation, sighting.detail);
  count_boot_failure(now, record_.open.at(allocation.number()));
}

void BatchDesk::on_dead(Now now, Allocation allocation, const Sighting& sighting) {
  const bool is_reclaimed =
      sighting.standing == Standing::expired || sighting.standing == Standing::preempted;
  for (const WorkerRecord* worker : crew_of(allocation).present) {
    if (owner_.is_in_contact(worker->id)) {
      owner_.dismiss(now, worker->id);
    } else {
      owner_.give_up(now, worker->id, is_reclaimed || sighting.standing == Standing::canceled);
    }
  }
  if (!crew_of(allocation).present.empty()) {
    return poll_soon(now.instant);
  }

  if (record_.wants(allocation)) {
    allocation.set_remark(sighting.detail);
    if (is_reclaimed || (sighting.standing == Standing::completed && !has_ended(allocation))) {
      allocation.set_state(Allocation::FINISHED);
    } else if (!track_of(allocation).deserted_at && sighting.standing != Standing::completed) {
      allocation.set_state(Allocation::FAILED);
    }
  }
  // Whoever cancels it before it has run anything may do so again, but the queue is not broken.
  const bool is_canceled = sighting.standing == Standing::canceled;
  if (is_canceled && !allocation.has_booted() && record_.wants(allocation)) {
    judge_yield(now.instant, {});
  }
  close(now, std::move(allocation), sighting.standing != Standing::preempted && !is_canceled);
}

// It takes two lists in a row, both of which should have had it.
void BatchDesk::on_missing(Now now, Allocation allocation, Instant as_of) {
  Track& track = track_of(allocation);
  const bool is_repeated = track.known_at <= as_of && std::exchange(track.was_missing, true);
  if (!track.was_refused && !is_repeated) {
    return poll_soon(now.instant);
  }
  if (is_any_in_contact(crew_of(allocation))) return;
  if (allocation.remark().empty() && !has_ended(allocation)) {
    allocation.set_remark(fmt::format("{} no longer knows it", name_of(record_.spec().manager())));
  }
  close(now, std::move(allocation), true);
}

// The list failed. What we know by ourselves must not count against the limits for ever.
void BatchDesk::on_unheard_of(Now now, Allocation allocation) {
  const Track& track = track_of(allocation);
  const bool is_long_over =
      is_due(earliest({track.deserted_at, track.canceled_at}), now.instant - tuning_.boot_timeout);
  if (track.was_refused || is_long_over) close(now, std::move(allocation), false);
}

void BatchDesk::close(Now now, Allocation allocation, bool may_be_to_blame) {
  // Workers that found no server while it was down are no sign of a broken queue.
  const bool is_to_blame = may_be_to_blame && record_.wants(allocation) &&
                           !allocation.id().empty() && !track_of(allocation).is_inherited;
  if (!has_ended(allocation)) {
    const bool is_fine = allocation.has_booted() || !record_.wants(allocation);
    allocation.set_state(is_fine ? Allocation::FINISHED : Allocation::FAILED);
  }
  allocation.set_is_gone(true);
  update(now, allocation);
  if (is_to_blame) count_boot_failure(now, allocation);
}

void BatchDesk::on_worker(Now now, WorkerId worker, const Allocation& allocation) {
  Track& track = track_of(allocation);
  if (worker > std::exchange(track.last_worker, std::max(track.last_worker, worker))) {
    track.last_join = now.instant;
  }
  if (!owner_.is_in_contact(worker)) poll_soon(now.instant);
  review_crew(now, allocation);
}

void BatchDesk::review_crew(Now now, Allocation allocation) {
  const Crew crew = crew_of(allocation);
  if (crew.size() == 0) return;
  if (!record_.wants(allocation)) {
    for (const WorkerRecord* worker : crew.present) {
      if (!office_.is_winding_down) owner_.dismiss(now, worker->id);
    }
    return;
  }
  if (!allocation.has_booted()) learn_hardware(now, crew.any());
  pb::Queue queue = record_.queue;
  if (!allocation.has_booted() && (crew.size() >= allocation.nodes() || crew.has_worked())) {
    if (queue.boot_failures() > 0) held_until_ = now.instant;
    queue.clear_boot_failures();
    queue.clear_last_boot_failure();
    allocation.set_has_booted(true);
  }
  update(now, std::move(queue));

  Track& track = track_of(allocation);
  if (!track.running_since) track.running_since = now.instant;
  const bool is_over = crew.present.empty() && crew.size() >= allocation.nodes();
  const bool is_deserted = is_over && std::ranges::all_of(crew.departed, has_resigned);
  track.deserted_at = is_deserted ? track.deserted_at.value_or(now.instant) : Deadline{};
  if (!is_over) {
    allocation.set_state(Allocation::RUNNING);
  } else if (!has_ended(allocation)) {
    if (allocation.started_at() == 0) allocation.set_started_at(to_unix_ns(crew.any().joined_at));
    const bool has_failed = std::ranges::all_of(crew.departed, has_died_early);
    allocation.set_state(has_failed ? Allocation::FAILED : Allocation::FINISHED);
    judge_yield(now.instant, crew);
  }
  update(now, allocation);
}

}  // namespace towline::core
