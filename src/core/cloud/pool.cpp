// How a pool keeps time, and makes its calls.
#include "core/cloud/pool.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "base/limits.hpp"

namespace towline::core {

Pool::Pool(Instant now, const QueueRecord& record, Tenant& tenant, Options options)
    : record_(record),
      tenant_(tenant),
      options_(std::move(options)),
      protected_until_(now + tuning_.probe_interval()),
      list_at_(now),
      health_at_(now + tuning_.health_interval()),
      terminate_batch_(limits::kInstancesPerTerminate),
      due_at_(now) {
  for (const auto& [number, instance] : record_.open) {
    numbers_[instance.id()] = number;
    watches_[number] = {.known_at = now, .listed_at = now, .is_inherited = true};
  }
  if (!record_.queue.has_order()) return;
  pursuit_.in_doubt_since = now;
  for (const auto* instances : {&record_.past, &record_.open}) {
    for (const auto& [number, instance] : *instances) {
      if (instance.token() == record_.queue.order().token()) pursuit_.found.insert(instance.id());
    }
  }
}

void Pool::settle(Now now) {
  if (!is_due(due_at_, now.instant)) return;
  check_boots(now);
  due_at_.reset();
  pursue_order(now);
  terminate_unwanted(now.instant);
  check_health(now.instant);
  if (may_call(now.instant, Kind::list, list_at_)) {
    listing_began_at_ = now.instant;
    list_at_ = Instant::max();
    call(Kind::list);
  }
}

// If not, the pool is woken when it may.
bool Pool::may_call(Instant now, Kind kind, Instant wanted_at) {
  if (line(kind).is_busy) return false;
  const Instant when = std::max(wanted_at, line(kind).not_before);
  if (when > now) wake_by(when);
  return when <= now;
}

void Pool::call(Kind kind, std::vector<std::string> ids, std::string page) {
  line(kind).is_busy = true;
  tenant_.call({kind, record_.queue, std::move(ids), std::move(page)});
}

void Pool::on_answer(Now now, const CloudCall& call, const CloudAnswer& answer) {
  Line& used = line(call.kind);
  used.is_busy = false;
  wake_by(now.instant);
  const auto is_answer = [&](const CloudFault& fault) {
    if (call.kind == Kind::terminate) return may_be_about_one_id(fault);
    const FaultKind kind = kind_of(fault);
    return kind == FaultKind::capacity || kind == FaultKind::quota || kind == FaultKind::bad_id;
  };
  const auto fault = std::ranges::find_if_not(answer.faults, is_answer);
  if (fault != answer.faults.end() && answer.instances.empty()) {
    const bool is_refused = kind_of(*fault) == FaultKind::refusal;
    const Duration pause = tuning_.backoff(++used.failures);
    used.not_before = now.instant + jittered(is_refused ? pause : pause / 3);
    tenant_.complain(now, describe(*fault));
  } else if (answer.next_page.empty()) {
    used.failures = 0;
  }

  switch (call.kind) {
    case Kind::launch:
      return on_launched(now, answer);
    case Kind::list:
      return on_listed(now, answer);
    case Kind::terminate:
      return on_terminated(now, call, answer);
    default:
      for (const HealthReport& report : answer.health) on_health(now, report);
  }
}

void Pool::look_soon(Instant now) {
  list_gap_ = tuning_.shortest_list_gap();
  list_at_ = std::min(list_at_, now + list_gap_);
  wake_by(list_at_);
}

void Pool::forgive(Now now) {
  markets_.lift_holds();
  vanished_ = 0;
  quota_ = {};
  for (Line& each : lines_) each = {.is_busy = each.is_busy};
  wake_by(now.instant);
  pb::Queue queue = record_.queue;
  queue.clear_boot_failures();
  queue.clear_last_boot_failure();
  tenant_.store(now, std::move(queue));
}

// The times follow from the state. Nothing is written if nothing has changed.
void Pool::store(Now now, pb::Allocation instance) {
  const std::int64_t time = to_unix_ns(now.wall);
  if (instance.has_booted() && instance.started_at() == 0) instance.set_started_at(time);
  const bool is_over = instance.is_gone() || instance.instance().phase() >= pb::Instance::STOPPED;
  if (is_over && instance.ended_at() == 0) instance.set_ended_at(time);
  const pb::Allocation* before = find_in(record_.open, instance.number());
  if (before != nullptr && before->SerializeAsString() == instance.SerializeAsString()) return;
  if (instance.is_gone()) {
    watches_.erase(instance.number());
    numbers_.erase(instance.id());
  }
  tenant_.store(now, std::move(instance));
}

const pb::Allocation* Pool::find(const std::string& id) const {
  const std::uint32_t* number = find_in(numbers_, id);
  return number != nullptr ? &record_.open.at(*number) : nullptr;
}

// For loops that may close instances.
std::vector<std::uint32_t> Pool::numbers() const {
  std::vector<std::uint32_t> numbers;
  numbers.reserve(watches_.size());
  for (const auto& [number, watch] : watches_) numbers.push_back(number);
  return numbers;
}

bool Pool::is_calling() const { return std::ranges::any_of(lines_, &Line::is_busy); }

}  // namespace towline::core
