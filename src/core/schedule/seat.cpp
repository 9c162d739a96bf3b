#include "core/schedule/seat.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "core/cards/terms.hpp"

namespace towline::core {

bool Seat::could_run(const Shape& shape, Instant now) const {
  return std::ranges::any_of(shape.variants,
                             [&](const Variant& each) { return could_run(shape, each, now); });
}

bool Seat::could_run(const Shape& shape, const Variant& variant, Instant now) const {
  if (worker->is_benched() && !shape.is_lease()) return false;
  if (shape.shuns == worker->id && !tolerated.contains(shape.id)) return false;
  return is_able(shape, variant, now);
}

bool Seat::is_able(const Shape& shape, const Variant& variant, Instant now) const {
  if (shape.has_policy && !worker->config.knows_policy()) return false;
  if (!shape.is_plain && !worker->config.has_hardware()) return false;
  if (shape.has_files && !worker->config.knows_files()) return false;
  if (shape.terms.has_window() && !worker->config.knows_terms()) return false;
  if (shape.is_lease() && machine_of(worker->config.pid_space()) != shape.machine) return false;
  if (shape.wants_cards() && !candidates_for(worker->config.cards(), shape.terms)) return false;
  // What ranks wrote on the other nodes would be lost without a word.
  if (variant.nodes > 1 && worker->config.no_shared_disk()) return false;
  if (variant.nodes > 0 && has_cordon) return false;  // It would get all the cards.
  if (ends_at && variant.min_time > 0s && now + variant.min_time > *ends_at) return false;
  return std::ranges::all_of(variant.needs, [&](const Need& need) {
    return amount_in(worker->stock, need.resource) >= std::max<Amount>(need.amount, 1);
  });
}

std::map<Use, std::uint32_t> Seat::unparked() const {
  std::map<Use, std::uint32_t> counts = worker->usage;
  for (const Attempt& attempt : parked) {
    if (!worker->holds(attempt)) continue;
    const auto use = counts.find(worker->held.at(attempt.key()).use);
    if (--use->second == 0) counts.erase(use);
  }
  return counts;
}

std::map<Use, std::uint32_t> Seat::running() const {
  std::map<Use, std::uint32_t> counts = unparked();
  for (const auto& [use, most] : slots) {
    if (std::uint32_t* count = find_in(counts, use)) *count = std::min(*count, most);
  }
  return counts;
}

std::set<JobId> Seat::parked_jobs() const {
  std::set<JobId> jobs;
  for (auto attempt = parked.begin(); attempt != parked.end();
       attempt = parked.upper_bound({attempt->job, TaskId{UINT32_MAX}, UINT32_MAX})) {
    jobs.insert(attempt->job);
  }
  return jobs;
}

bool Seat::is_second_with(const pb::Card& card) const {
  const auto is_same = [&](const pb::Card& other) {
    return identity_of(other) == identity_of(card) && other.resource() == card.resource();
  };
  return std::ranges::any_of(elders, [&](const WorkerRecord* elder) {
    return std::ranges::any_of(elder->config.cards(), is_same);
  });
}

double Seat::load() const {
  if (worker->is_idle()) return 0;
  if (worker->gang_size() > 0) return 1;
  Amount cpus = 1;  // One that runs only tasks without cpus is not idle either.
  for (const auto& [use, count] : worker->usage) {
    for (const Need& need : use.needs()) {
      if (need.resource == kCpuResource) cpus += count * need.on(worker->stock);
    }
  }
  return std::min(1.0, static_cast<double>(cpus) /
                           static_cast<double>(std::max<Amount>(worker->stock[kCpuResource], 1)));
}

}  // namespace towline::core
