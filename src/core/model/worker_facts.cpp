// How workers come and go.
#include <algorithm>

#include "base/check.hpp"
#include "base/containers.hpp"
#include "core/cards/fit.hpp"
#include "core/model/messages.hpp"
#include "core/model/state.hpp"

namespace towline::core {
namespace {

// Each further try would be paid for, and end the same way.
bool has_outlasted(const TaskRecord& record, const Stint& worker) {
  return worker.departure == pb::TIME_LIMIT && worker.manager == pb::WorkerConfig::EC2 &&
         record.state == pb::RUNNING &&
         record.started_at < worker.joined_at + ((worker.left_at - worker.joined_at) / 2);
}

}  // namespace

void State::on_joined(const pb::Fact::Joined& fact, WallTime time) {
  const WorkerId id{fact.worker()};
  if (mention_stint(id) != nullptr) return;
  WorkerRecord& worker = workers_[id];
  worker.config = fact.config();
  worker.stock = shapes_.stock_of(fact.config());
  static_cast<Stint&>(worker) = {.id = id,
                                 .token = Token{fact.token()},
                                 .hostname = fact.config().hostname(),
                                 .manager_job = fact.config().manager_job(),
                                 .manager = fact.config().manager(),
                                 .cpus = amount_in(worker.stock, kCpuResource),
                                 .joined_at = time};
  worker_tokens_[worker.token] = id;
  note_joining(worker);
  retained_bytes_ += (2 * kSnapshotBytesPerFact) + fact.config().ByteSizeLong();
}

void State::on_dismissed(const pb::Fact::Dismissed& fact) {
  WorkerRecord* worker = mention(WorkerId{fact.worker()});
  if (worker == nullptr || (worker->dismissed_as && !worker->drains)) return;
  worker->drains = fact.drains();
  worker->dismissed_as = fact.is_idle() ? pb::IDLE_TIMEOUT : pb::STOPPED;
}

void State::on_carried(const pb::Fact::Carried& fact) {
  if (Stint* worker = mention_stint(WorkerId{fact.worker()})) worker->files = fact.tally();
}

void State::on_left(const pb::Fact::Left& fact, WallTime time) {
  WorkerRecord* worker = mention(WorkerId{fact.worker()});
  if (worker == nullptr) return;
  worker->departure = fact.reason();
  worker->was_reclaimed = fact.is_reclaimed();
  worker->left_at = time;
  // The charts see its tasks end then too.
  worker->gone_at = time_ =
      fact.last_seen_at() != 0 ? std::min(time, from_unix_ns(fact.last_seen_at())) : time;
  vacate(*worker);
  const std::set<JobId> with_failures = interrupt_all(*worker, time);
  note_leaving(*worker);
  former_workers_.add(std::move(workers_.extract(worker->id).mapped()));
  for (const JobId job : with_failures) enforce_max_fails(jobs_.at(job), time);
}

// Gives the jobs in which that has failed a task.
std::set<JobId> State::interrupt_all(WorkerRecord& worker, WallTime time) {
  std::set<JobId> with_failures;
  while (!worker.held.empty()) {
    const TaskKey key = (*worker.held.begin()).key;
    auto record = find_active({key.job, key.task, worker.held.at(key).instance});
    release(worker, key);
    if (!record || record->worker != worker.id) continue;
    Job& job = jobs_.at(key.job);
    const Place place = job.find(key.task).value();
    const bool saves_its_state = job.lot_at(place).shape->policy.warn_signal() != 0;
    const bool is_too_long = has_outlasted(*record, worker) && !saves_its_state;
    if ((worker.has_crashed() || is_too_long) && record->state == pb::RUNNING) {
      record->count_crash();
    }
    TaskRecord after = interrupt(job, place, *record, make_outcome(pb::Outcome::STOPPED), time);
    if (is_too_long && after.state == pb::FAILED) {
      after.failure = job.intern(make_outcome(
          pb::Outcome::CRASH_LIMIT, record->crashes,
          "it outlasts its instances; raise the queue's --time-limit, or the task's --crash-limit "
          "if it resumes from checkpoints"));
    }
    update(job, place, after);
    if (job.state_at(place) == pb::FAILED) with_failures.insert(job.id);
  }
  return with_failures;
}

void State::on_cordon(const pb::Cordon& cordon) {
  cordons_.erase({cordon.host(), cordon.card()});
  if (!cordon.is_lifted()) cordons_[{cordon.host(), cordon.card()}] = cordon;
}

const pb::Cordon* State::cordon_on(const WorkerRecord& worker, const pb::Card& card) const {
  if (cordons_.empty()) return nullptr;
  return find_in(cordons_, std::pair{worker.config.hostname(), identity_of(card)});
}

WorkerRecord* State::mention(WorkerId id) {
  last_worker_ = std::max(last_worker_, id);
  return find_in(workers_, id);
}

Stint* State::mention_stint(WorkerId id) {
  WorkerRecord* worker = mention(id);
  return worker != nullptr ? worker : former_workers_.find(id);
}

const Stint* State::stint_of(WorkerId id) const {
  const WorkerRecord* worker = find_in(workers_, id);
  return worker != nullptr ? worker : former_workers_.find(id);
}

const Stint& State::stint_at(WorkerId id) const {
  const Stint* stint = stint_of(id);
  TOWLINE_CHECK(stint != nullptr);
  return *stint;
}

const Stint* State::stint_with(Token token) const {
  const WorkerId* id = find_in(worker_tokens_, token);
  return id != nullptr ? stint_of(*id) : nullptr;
}

const Stint* State::first_stint_from(WorkerId id) const {
  const auto next = workers_.lower_bound(id);
  const Stint* former = former_workers_.first_from(id);
  if (next == workers_.end()) return former;
  return former != nullptr && former->id < next->first ? former : &next->second;
}

std::vector<const Stint*> State::stints() const {
  std::vector<const Stint*> stints = former_workers_.all();
  for (const auto& [id, worker] : workers_) stints.push_back(&worker);
  std::ranges::inplace_merge(stints, stints.end() - std::ssize(workers_), {}, &Stint::id);
  return stints;
}

pb::WorkerConfig State::config_of(const Stint& worker) const {
  return worker.departure ? former_workers_.config_of(worker.id) : workers_.at(worker.id).config;
}

Activity State::timeline_of(const Stint& worker) const {
  return worker.departure ? former_workers_.timeline_of(worker.id)
                          : workers_.at(worker.id).load.busy;
}

}  // namespace towline::core
