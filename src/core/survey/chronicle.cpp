#include "core/survey/chronicle.hpp"

#include <algorithm>

#include "base/containers.hpp"

namespace towline::core {
namespace {

// The tasks of an array follow each other on a card, and are shown as one tenure.
constexpr Duration kLongestGap = 2s;

bool is_held_through(const pb::Tenure& tenure, WorkerId worker) {
  return tenure.until() == 0 && tenure.worker() == raw(worker);
}

// None while it is held.
std::optional<std::int64_t> given_back_at(const pb::CardTenures& card) {
  std::int64_t last = 0;
  for (const pb::Tenure& tenure : card.tenures()) {
    if (tenure.until() == 0) return std::nullopt;
    last = std::max(last, tenure.until());
  }
  return last;
}

void begin_tenure(pb::CardTenures& card, const pb::Tenure& holder, WallTime time) {
  auto& tenures = *card.mutable_tenures();
  const auto last = std::find_if(tenures.rbegin(), tenures.rend(), [&](const pb::Tenure& each) {
    return each.job() == holder.job() && each.worker() == holder.worker();
  });
  if (last != tenures.rend() &&
      (last->until() == 0 || from_unix_ns(last->until()) >= time - kLongestGap)) {
    return last->clear_until();
  }
  (*tenures.Add() = holder).set_since(to_unix_ns(time));
  if (std::cmp_less_equal(tenures.size(), limits::kTenuresPerCard)) return;
  const auto oldest =
      std::ranges::find_if(tenures, [](const pb::Tenure& each) { return each.until() != 0; });
  if (oldest != tenures.end()) tenures.erase(oldest);
}

}  // namespace

void Workload::add(WallTime time, JobId job, Activity::Event& event) {
  auto share = std::ranges::find(shares_, job, &std::pair<JobId, Amount>::first);
  if (share == shares_.end()) share = shares_.insert(share, {job, 0});
  event.change = std::max(event.change, -static_cast<std::int64_t>(share->second));
  share->second += static_cast<Amount>(event.change);
  if (share->second == 0) shares_.erase(share);
  const auto most = std::ranges::max_element(
      shares_, {}, [](const auto& each) { return std::pair{each.second, each.first}; });
  event.job = most != shares_.end() ? most->first : job;
  busy.add(time, event);
}

std::vector<std::uint32_t> Tenures::jobs_on(const Key& card, WorkerId worker) const {
  std::vector<std::uint32_t> jobs;
  if (const pb::CardTenures* known = find_in(cards_, card)) {
    for (const pb::Tenure& tenure : known->tenures()) {
      if (is_held_through(tenure, worker)) jobs.push_back(tenure.job());
    }
  }
  std::ranges::sort(jobs);
  return jobs;
}

bool Tenures::has_room_for(const Key& card) const {
  return cards_.size() < limits::kChronicledCards || !unheld_.empty() || cards_.contains(card);
}

// It is out of `unheld_` afterwards.
pb::CardTenures& Tenures::take_up(const Key& card) {
  if (cards_.size() >= limits::kChronicledCards && !cards_.contains(card)) {
    cards_.erase(unheld_.extract(unheld_.begin()).value().second);
  }
  pb::CardTenures& known = cards_[card];
  known.set_host(card.first);
  known.set_card(card.second);
  unheld_.erase({given_back_at(known).value_or(0), card});
  return known;
}

void Tenures::set(const Key& card, WorkerId worker, const std::vector<pb::Tenure>& holders,
                  WallTime time) {
  if (!has_room_for(card) || (holders.empty() && !cards_.contains(card))) return;
  time = std::max(time, WallTime{1ns});
  pb::CardTenures& known = take_up(card);
  for (pb::Tenure& tenure : *known.mutable_tenures()) {
    const bool stays = std::ranges::count(holders, tenure.job(), &pb::Tenure::job) > 0;
    if (is_held_through(tenure, worker) && !stays) tenure.set_until(to_unix_ns(time));
  }
  for (const pb::Tenure& holder : holders) begin_tenure(known, holder, time);
  if (const auto last = given_back_at(known)) unheld_.emplace(*last, card);
}

void Tenures::restore(pb::CardTenures saved) {
  const Key card{saved.host(), saved.card()};
  if (!has_room_for(card)) return;
  if (const auto last = given_back_at(take_up(card) = std::move(saved))) {
    unheld_.emplace(*last, card);
  }
}

void Chronicle::add(pb::Failure failure) {
  if (failures.size() >= limits::kRecentFailures) failures.pop_front();
  failures.push_back(std::move(failure));
}

pb::Durations Chronicle::durations() const {
  pb::Durations durations;
  durations.mutable_finished()->Assign(finished.counts.begin(), finished.counts.end());
  durations.mutable_failed()->Assign(failed.counts.begin(), failed.counts.end());
  return durations;
}

pb::Chronicled::Run Chronicle::saved() const {
  pb::Chronicled::Run saved;
  *saved.mutable_busy() = busy.saved();
  *saved.mutable_offered() = offered.saved();
  *saved.mutable_durations() = durations();
  saved.mutable_failures()->Assign(failures.begin(), failures.end());
  saved.set_until(to_unix_ns(until));
  return saved;
}

void Chronicle::restore(const pb::Chronicled::Run& saved) {
  const auto histogram_of = [](const auto& counts) {
    Histogram histogram;
    std::copy_n(counts.begin(), std::min<std::size_t>(counts.size(), histogram.counts.size()),
                histogram.counts.begin());
    return histogram;
  };
  busy.restore(saved.busy());
  offered.restore(saved.offered());
  finished = histogram_of(saved.durations().finished());
  failed = histogram_of(saved.durations().failed());
  until = from_unix_ns(saved.until());
  failures.clear();
  for (const pb::Failure& failure : saved.failures()) add(failure);
}

}  // namespace towline::core
