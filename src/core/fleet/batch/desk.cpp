// How a batch queue's desk keeps time, and makes its calls.
#include "core/fleet/batch/desk.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "core/fleet/spec.hpp"

namespace towline::core {

BatchDesk::BatchDesk(Instant now, Office& office, const QueueRecord& record)
    : Desk(office, record), poll_at_(now) {
  held_until_ = now + pause_after_boot_failures();
  for (const auto& [number, allocation] : record.open) {
    tracks_[number] = {.known_at = now, .last_join = now, .is_inherited = true};
  }
}

void BatchDesk::make_calls(Now now) {
  if (record_.open.empty()) {
    poll_at_.reset();
    return;
  }
  cancel_unwanted(now.instant);

  if (line(Kind::list).busy_since) return;
  if (!is_due(poll_at_, now.instant)) {
    office_.call_by(poll_at_);
    return;
  }
  poll_at_.reset();
  std::vector<pb::Allocation> about;
  for (const auto& [number, allocation] : record_.open) {
    const bool is_launching = allocation.id().empty() && line(Kind::launch).busy_since;
    if (!is_launching) about.push_back(allocation);
  }
  call(now.instant, Kind::list, std::move(about));
}

void BatchDesk::call(Instant now, Kind kind, std::vector<pb::Allocation> about) {
  if (about.empty()) return;
  line(kind).busy_since = now;
  owner_.send_when_durable(to_provider(ProviderCall{kind, record_.queue, std::move(about)}));
}

void BatchDesk::on_answer(Now now, const ProviderCall& call, const ProviderAnswer& answer) {
  Line& used = line(call.kind);
  const Instant began_at = std::exchange(used.busy_since, std::nullopt).value();
  used.failures = answer.error ? used.failures + 1 : 0;
  used.not_before = now.instant + (answer.error ? tuning_.backoff(used.failures) : 0s);
  office_.call_by(now.instant);
  if (answer.error) record_complaint(now, *answer.error);

  switch (call.kind) {
    case Kind::launch:
      return on_launched(now, record_.open.at(call.allocations.front().number()), answer);
    case Kind::list:
      return on_listed(now, call, answer, began_at);
    case Kind::cancel:
      return on_canceled(now, answer);
  }
}

void BatchDesk::cancel_unwanted(Instant now) {
  const Line& used = line(Kind::cancel);
  if (used.busy_since) return;
  std::vector<pb::Allocation> unwanted;
  for (const auto& [number, allocation] : record_.open) {
    if (record_.wants(allocation) || allocation.id().empty()) continue;
    if (!track_of(allocation).canceled_at) unwanted.push_back(allocation);
  }
  if (now >= used.not_before) return call(now, Kind::cancel, std::move(unwanted));
  if (!unwanted.empty()) office_.call_by(used.not_before);
}

// It is not gone until a list says so, since a provider may agree and then do nothing.
void BatchDesk::on_canceled(Now now, const ProviderAnswer& answer) {
  answer_trial(answer.error);
  for (const Sighting& sighting : answer.sightings) {
    const pb::Allocation* open = find_in(record_.open, sighting.number);
    if (open == nullptr) continue;
    track_of(*open).canceled_at = now.instant;
    poll_soon(now.instant);
    if (has_ended(*open)) continue;
    pb::Allocation allocation = *open;
    allocation.set_state(pb::Allocation::FINISHED);
    update(now, allocation);
  }
}

// A provider that does not answer is not pressed.
void BatchDesk::poll_soon(Instant now) {
  if (line(Kind::list).failures == 0) poll_gap_ = {};
  poll_gap_ = std::min(std::max(poll_gap_, 2 * tuning_.tick), tuning_.longest_poll_gap(false));
  poll_at_ = earliest({poll_at_, now + poll_gap_});
  office_.call_by(poll_at_);
}

void BatchDesk::on_resumed(Now now) {
  if (record_.is_in_doubt()) tracks_.rbegin()->second.was_refused = true;
  pb::Queue queue = record_.queue;
  queue.clear_boot_failures();
  queue.clear_last_boot_failure();
  update(now, std::move(queue));
  poll_at_ = held_until_ = line(Kind::launch).not_before = now.instant;
  fruitless_ = line(Kind::launch).failures = 0;
}

void BatchDesk::wind_down(Now now) {
  line(Kind::cancel).not_before = now.instant;
  for (const auto& [number, allocation] : record_.open) {
    if (allocation.id().empty()) poll_at_ = now.instant;
    give_back(now, allocation, "the server was stopped");
  }
}

bool BatchDesk::is_clear() const {
  return record_.open.empty() &&
         std::ranges::none_of(lines_, [](const Line& each) { return each.busy_since.has_value(); });
}

bool BatchDesk::is_busy() const {
  return line(Kind::launch).busy_since || line(Kind::cancel).busy_since ||
         (line(Kind::list).busy_since && record_.is_in_doubt());
}

std::vector<std::string> BatchDesk::leftovers() const {
  std::vector<std::string> left;
  for (const auto& [number, allocation] : record_.open) {
    if (tracks_.at(number).canceled_at || has_ended(allocation)) continue;
    left.push_back(
        fmt::format("{} job {}", name_of(record_.spec().manager()),
                    allocation.id().empty() ? "from " + allocation.directory() : allocation.id()));
  }
  return left;
}

// The times follow from the state. Nothing is written if nothing has changed.
void BatchDesk::update(Now now, const pb::Allocation& allocation) {
  pb::Fact fact;
  pb::Allocation& next = *fact.mutable_allocation() = allocation;
  const std::int64_t time = to_unix_ns(now.wall);
  if (is_waiting(next)) next.clear_started_at();
  if (next.state() == pb::Allocation::RUNNING && next.started_at() == 0) next.set_started_at(time);
  if (!has_ended(next)) next.clear_ended_at();
  if (has_ended(next) && next.ended_at() == 0) next.set_ended_at(time);

  const pb::Allocation* before = find_in(record_.open, next.number());
  if (before != nullptr && before->SerializeAsString() == next.SerializeAsString()) return;
  if (next.is_gone()) tracks_.erase(next.number());
  office_.call_by(now.instant);
  office_.plan_by(now.instant + tuning_.tick);
  owner_.record(now, std::move(fact));
}

}  // namespace towline::core
