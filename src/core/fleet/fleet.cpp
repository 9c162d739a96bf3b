// How the fleet keeps time, and makes its calls.
#include "core/fleet/fleet.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "core/fleet/spec.hpp"

namespace towline::core {
namespace {

// For workers to come back after a restart, and take the tasks that they have room for.
constexpr int kTicksAfterRestart = 2;

}  // namespace

Fleet::Fleet(Instant now, const State& state, Owner& owner, FleetOptions options)
    : state_(state),
      owner_(owner),
      tuning_(options.tuning),
      directory_(std::move(options.directory)),
      random_(options.seed),
      tasks_seen_(state.ready().tasks_arrived()) {
  crews_.catch_up();
  for (const auto& [id, record] : state_.queues().all()) {
    Desk& desk = desks_[id];
    desk.poll_at = call_at_ = now;
    desk.held_until = now + pause_after_boot_failures(record);
    desk.last_error = record.queue.last_boot_failure();
    for (const auto& [number, allocation] : record.open) {
      desk.tracks[number] = {.known_at = now, .last_join = now, .is_inherited = true};
      const Crew crew = crew_of(allocation);
      if (crew.size() > 0) worker_news_.insert(crew.any().id);
    }
    plan_by(now + (kTicksAfterRestart * tuning_.tick));
  }
}

void Fleet::on_worker_news(WorkerId worker) {
  crews_.catch_up();
  if (!desks_.empty()) worker_news_.insert(worker);
}

void Fleet::hear_workers(Now now) {
  while (!worker_news_.empty()) on_worker(now, worker_news_.extract(worker_news_.begin()).value());
}

void Fleet::settle(Now now) {
  if (desks_.empty()) return;
  const std::uint64_t tasks = state_.ready().tasks_arrived();
  if (std::exchange(tasks_seen_, tasks) != tasks) plan_by(now.instant + tuning_.tick);

  if (is_due(plan_at_, now.instant)) {
    plan_at_ = now.instant + tuning_.longest_delay;
    for (const auto& [id, plan] : make_plans(now.instant)) {
      follow(now, state_.queues().all().at(id), plan);
    }
  }
  if (!is_due(call_at_, now.instant)) return;
  call_at_.reset();
  for (auto desk = desks_.begin(); desk != desks_.end();) {
    make_calls(now, state_.queues().all().at((desk++)->first));
  }
}

void Fleet::make_calls(Now now, const QueueRecord& record) {
  Desk& desk = desks_.at(record.id());
  if (record.open.empty()) {
    desk.poll_at.reset();
    if (record.is_listed() || desk.is_busy()) return;
    desks_.erase(record.id());
    pb::Fact fact;
    fact.set_dropped_queue(raw(record.id()));
    return owner_.record(now, std::move(fact));
  }
  cancel_unwanted(now.instant, record);

  if (desk.line(Kind::list).busy_since) return;
  if (!is_due(desk.poll_at, now.instant)) {
    call_at_ = earliest({call_at_, desk.poll_at});
    return;
  }
  desk.poll_at.reset();
  std::vector<pb::Allocation> about;
  for (const auto& [number, allocation] : record.open) {
    const bool is_launching = allocation.id().empty() && desk.line(Kind::launch).busy_since;
    if (!is_launching) about.push_back(allocation);
  }
  call(now.instant, record, Kind::list, std::move(about));
}

void Fleet::call(Instant now, const QueueRecord& record, Kind kind,
                 std::vector<pb::Allocation> about) {
  if (about.empty()) return;
  desks_.at(record.id()).line(kind).busy_since = now;
  // A disk that is full is no reason to go on paying for a machine.
  owner_.send_when_durable({.message = ProviderCall{kind, record.queue, std::move(about)},
                            .if_stuck = kind == Kind::launch ? IfStuck::wait : IfStuck::go});
}

void Fleet::on_answer(Now now, const ProviderCall& call, const ProviderAnswer& answer) {
  const QueueRecord& record = state_.queues().all().at(QueueId{call.queue.id()});
  Line& line = desks_.at(record.id()).line(call.kind);
  const Instant began_at = std::exchange(line.busy_since, std::nullopt).value();
  line.failures = answer.error ? line.failures + 1 : 0;
  line.not_before = now.instant + (answer.error ? tuning_.backoff(line.failures) : 0s);
  call_at_ = now.instant;
  if (answer.error) complain(now, record, *answer.error);

  switch (call.kind) {
    case Kind::launch:
      return on_launched(now, record, record.open.at(call.allocations.front().number()), answer);
    case Kind::list:
      return on_listed(now, call, answer, began_at);
    case Kind::cancel:
      return on_canceled(now, record, answer);
  }
}

void Fleet::cancel_unwanted(Instant now, const QueueRecord& record) {
  const Line& line = desks_.at(record.id()).line(Kind::cancel);
  if (line.busy_since) return;
  std::vector<pb::Allocation> unwanted;
  for (const auto& [number, allocation] : record.open) {
    if (record.wants(allocation) || allocation.id().empty()) continue;
    if (!track_of(allocation).canceled_at) unwanted.push_back(allocation);
  }
  if (now >= line.not_before) return call(now, record, Kind::cancel, std::move(unwanted));
  if (!unwanted.empty()) call_at_ = earliest({call_at_, line.not_before});
}

// It is not gone until a list says so, since a provider may agree and then do nothing.
void Fleet::on_canceled(Now now, const QueueRecord& record, const ProviderAnswer& answer) {
  answer_trial(record, answer.error);
  for (const Sighting& sighting : answer.sightings) {
    const pb::Allocation* open = find_in(record.open, sighting.number);
    if (open == nullptr) continue;
    track_of(*open).canceled_at = now.instant;
    poll_soon(now.instant, record.id());
    if (has_ended(*open)) continue;
    pb::Allocation allocation = *open;
    allocation.set_state(pb::Allocation::FINISHED);
    update(now, allocation);
  }
}

void Fleet::complain(Now now, const QueueRecord& record, std::string error) {
  Desk& desk = desks_.at(record.id());
  if (desk.last_error != error && !record.queue.is_trial()) {
    owner_.note(Level::warn, fmt::format("Allocation queue {}: {}", raw(record.id()), error));
  }
  desk.last_error = std::move(error);
  desk.last_error_at = now.wall;
}

void Fleet::answer_trial(const QueueRecord& record, const std::optional<std::string>& error) {
  for (const Asker& asker : std::exchange(desks_.at(record.id()).askers, {})) {
    owner_.send_when_durable(error ? asker.refuse(*error) : asker.answer({}));
  }
}

// A provider that does not answer is not pressed.
void Fleet::poll_soon(Instant now, QueueId queue) {
  Desk& desk = desks_.at(queue);
  if (desk.line(Kind::list).failures == 0) desk.poll_gap = {};
  desk.poll_gap =
      std::min(std::max(desk.poll_gap, 2 * tuning_.tick), tuning_.longest_poll_gap(false));
  desk.poll_at = earliest({desk.poll_at, now + desk.poll_gap});
  call_at_ = earliest({call_at_, desk.poll_at});
}

void Fleet::wind_down(Now now) {
  if (std::exchange(is_winding_down_, true)) return;
  for (auto& [id, desk] : desks_) {
    desk.line(Kind::cancel).not_before = now.instant;
    for (const auto& [number, allocation] : state_.queues().all().at(id).open) {
      if (allocation.id().empty()) desk.poll_at = call_at_ = now.instant;
      give_back(now, allocation, "the server was stopped");
    }
  }
}

bool Fleet::is_busy() const {
  return std::ranges::any_of(desks_, [&](const auto& entry) {
    const auto& [id, desk] = entry;
    return desk.line(Kind::launch).busy_since || desk.line(Kind::cancel).busy_since ||
           (desk.line(Kind::list).busy_since && state_.queues().all().at(id).is_in_doubt());
  });
}

std::vector<std::string> Fleet::leftovers() const {
  std::vector<std::string> left;
  for (const auto& [id, record] : state_.queues().all()) {
    for (const auto& [number, allocation] : record.open) {
      if (desks_.at(id).tracks.at(number).canceled_at || has_ended(allocation)) continue;
      left.push_back(fmt::format(
          "{} job {}", name_of(record.spec().manager()),
          allocation.id().empty() ? "from " + allocation.directory() : allocation.id()));
    }
  }
  return left;
}

void Fleet::update(Now now, pb::Queue queue) {
  pb::Fact fact;
  *fact.mutable_queue() = std::move(queue);
  owner_.record(now, std::move(fact));
}

// The times follow from the state. Nothing is written if nothing has changed.
void Fleet::update(Now now, const pb::Allocation& allocation) {
  pb::Fact fact;
  pb::Allocation& next = *fact.mutable_allocation() = allocation;
  const std::int64_t time = to_unix_ns(now.wall);
  if (is_waiting(next)) next.clear_started_at();
  if (next.state() == pb::Allocation::RUNNING && next.started_at() == 0) next.set_started_at(time);
  if (!has_ended(next)) next.clear_ended_at();
  if (has_ended(next) && next.ended_at() == 0) next.set_ended_at(time);

  const pb::Allocation* before = state_.queues().find(QueueId{next.queue()}, next.number());
  if (before != nullptr && before->SerializeAsString() == next.SerializeAsString()) return;
  if (next.is_gone()) desks_.at(QueueId{next.queue()}).tracks.erase(next.number());
  call_at_ = now.instant;
  plan_by(now.instant + tuning_.tick);
  owner_.record(now, std::move(fact));
}

Fleet::Track& Fleet::track_of(const pb::Allocation& allocation) {
  return desks_.at(QueueId{allocation.queue()}).tracks.at(allocation.number());
}

}  // namespace towline::core
