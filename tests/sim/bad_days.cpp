#include "sim/bad_days.hpp"

#include "base/limits.hpp"
#include "core/model/policy.hpp"
#include "core/model/resources.hpp"
#include "sim/mishaps.hpp"

namespace towline::sim {
namespace {

using Steer = pb::Request::Steer;

// No request may grow past what the largest worker has.
void give_policy(Random& random, pb::TaskSpec& task) {
  Habits habits{.flaky_percent = any_of<std::uint32_t>(random, {0, 0, 10, 50})};
  pb::Policy policy;
  if (!random.one_in(3)) {
    policy.set_retries(any_of<std::uint32_t>(random, {1, 1, 3}));
    policy.set_retry_delay(any_of<Duration>(random, {0s, 0s, 20ms, 2s}).count());
    if (random.one_in(4)) policy.add_retry_on(3);
  }
  if (random.one_in(6)) {
    habits.requeues = 1;
    policy.add_requeue_on(kGoOnLater);
  } else if (random.one_in(8)) {
    habits.work = 2s;
    task.set_time_limit(any_of<Duration>(random, {0s, 1500ms}).count());
    policy.set_warn_signal(kSaveSignal);
    policy.set_warn_lead(Duration{400ms}.count());
    if (!random.one_in(3)) policy.add_requeue_on(kGoOnLater);
  }
  if (random.one_in(5)) policy.set_stop_signal(kSigTerm);
  if (policy.ByteSizeLong() > 0) *task.mutable_policy() = std::move(policy);
  if (random.one_in(5) && core::variants_of(task).front().nodes() == 0) {
    habits.memory_mib = any_of<std::uint32_t>(random, {15, 70});
    core::set_memory(task, any_of<std::uint64_t>(random, {1, 10}) * limits::kMiB);
    if (!random.one_in(4)) task.mutable_policy()->set_memory_factor(2);
  }
  add_habits(task, habits);
}

// Tasks that were alike stay so, or none would have siblings.
void give_policy(Random& random, Submission& submission) {
  if (submission.spec.opens()) return;
  if (!submission.spec.is_graph()) return give_policy(random, *submission.spec.mutable_task());
  std::map<std::string, pb::TaskSpec> kinds;
  for (pb::Part& part : submission.parts) {
    for (pb::GraphTask& task : *part.mutable_tasks()) {
      const auto [kind, is_new] = kinds.try_emplace(task.spec());
      if (is_new && kind->second.ParseFromString(task.spec())) give_policy(random, kind->second);
      task.set_spec(kind->second.SerializeAsString());
    }
  }
}

void draw_edit(Random& random, Steer& order) {
  pb::Edit& edit = *order.mutable_edit();
  if (random.one_in(2)) edit.set_priority(any_of(random, {-2, 0, 2}));
  if (random.one_in(3)) order.set_max_running(any_of<std::uint32_t>(random, {0, 1, 3}));
  if (random.one_in(3)) edit.set_memory(any_of<std::uint64_t>(random, {0, 20, 80}) * limits::kMiB);
  if (random.one_in(4)) *edit.add_needs() = core::make_need(core::kCpus, 2 * kUnit);
  if (random.one_in(4)) edit.set_time_limit(0);
}

void steer_any_job(Cluster& cluster, Steer::Verb verb) {
  Random& random = cluster.timeline.random;
  const auto& jobs = cluster.server().state().jobs();
  if (jobs.empty()) return;
  const core::Job& job =
      std::next(jobs.begin(), static_cast<int>(random.below(jobs.size())))->second;
  pb::Request request = steering(verb, raw(job.id));
  Steer& order = *request.mutable_steer();
  order.set_rounds(job.rounds);
  order.set_signal(kSaveSignal + 2);
  order.mutable_tasks()->set_kind(pb::Selector::ALL);
  if (verb == Steer::CANCEL) {
    if (job.is_relayed()) return;
    order.mutable_tasks()->set_kind(pb::Selector::IDS);
    pb::IdRange& range = *order.mutable_tasks()->add_ids();
    range.set_first(static_cast<std::uint32_t>(random.below(job.next_id() + 1)));
    range.set_last(range.first() + 4);
    range.set_step(2);
    cluster.referee.on_cancel_requested(job.id);
  }
  if (verb == Steer::EDIT) draw_edit(random, order);
  cluster.timeline.trace("order {} for job {}", Steer::Verb_Name(verb), raw(job.id));
  cluster.server().ask(request);
}

void steer_any_worker(Cluster& cluster, Steer::Verb verb) {
  if (cluster.workers.empty()) return;
  WorkerProcess& worker = *cluster.workers[cluster.timeline.random.below(cluster.workers.size())];
  if (verb == Steer::DRAIN) worker.let_go();
  cluster.timeline.trace("order {} for worker {}", Steer::Verb_Name(verb), raw(worker.id()));
  cluster.server().ask(steering(verb, raw(worker.id())));
}

}  // namespace

pb::Request steering(Steer::Verb verb, std::uint32_t id) {
  pb::Request request;
  request.mutable_steer()->set_verb(verb);
  request.mutable_steer()->set_id(id);
  return request;
}

void involve_policy(Cluster& cluster, Errand& errand) {
  Random& random = cluster.timeline.random;
  give_policy(random, errand.first);
  for (Submission& addition : errand.additions) give_policy(random, addition);
  pb::JobSpec& spec = errand.first.spec;
  if (random.one_in(4)) spec.set_max_running(any_of<std::uint32_t>(random, {1, 2, 5}));
  for (const auto& other : cluster.clients) {
    if (spec.opens() || other->job() == JobId{} || other->forgets() || random.one_in(2)) continue;
    random.one_in(2) ? spec.add_after(raw(other->job())) : spec.add_after_any(raw(other->job()));
  }
}

void steer_jobs(Cluster& cluster, Duration over) {
  Timeline& timeline = cluster.timeline;
  for (const Steer::Verb verb : {Steer::HOLD, Steer::RELEASE, Steer::RETRY, Steer::RETRY,
                                 Steer::EDIT, Steer::SIGNAL, Steer::CANCEL}) {
    if (timeline.random.one_in(2)) continue;
    const Duration span = verb == Steer::RETRY ? over + kLastRetry : over;
    sprinkle(timeline, span, [&cluster, verb] { steer_any_job(cluster, verb); });
  }
  sprinkle(timeline, over + 2s, [&cluster] { cluster.disk.compact(); });
}

void steer_workers(Cluster& cluster, Duration over) {
  for (const Steer::Verb verb : {Steer::DRAIN, Steer::UNBENCH}) {
    if (!cluster.timeline.random.one_in(4)) continue;
    sprinkle(cluster.timeline, over, [&cluster, verb] { steer_any_worker(cluster, verb); });
  }
}

void keep_releasing(Cluster& cluster) {
  for (const auto& [id, job] : cluster.server().state().jobs()) {
    if (job.gate.is_held()) cluster.server().ask(steering(Steer::RELEASE, raw(id)));
  }
  cluster.timeline.after(1s, [&cluster] { keep_releasing(cluster); });
}

}  // namespace towline::sim
