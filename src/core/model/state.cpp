// Which fact goes where, and how jobs come and go.
#include "core/model/state.hpp"

#include <algorithm>

#include "base/containers.hpp"

namespace towline::core {

void State::apply(pb::Fact fact) {
  static Witness nobody;
  apply(std::move(fact), nobody);
}

void State::apply(pb::Fact fact, Witness& witness) {
  witness_ = &witness;
  const WallTime time = time_ = from_unix_ns(fact.time());
  chronicle_.until = std::max(chronicle_.until, time);
  carry_out(std::move(fact), time);
  tell_followers(time);
}

void State::carry_out(pb::Fact fact, WallTime time) {
  switch (fact.what_case()) {
    case pb::Fact::kIdentity:
      return on_identity(fact.identity(), time);
    case pb::Fact::kStaged:
      return on_staged(std::move(*fact.mutable_staged()));
    case pb::Fact::kAbandoned:
      take_draft(Token{fact.abandoned()});
      return;
    case pb::Fact::kSubmitted:
      return on_submitted(*fact.mutable_submitted(), time);
    case pb::Fact::kCanceledTasks:
      return on_canceled(fact.canceled_tasks(), time);
    case pb::Fact::kClosed:
      return on_closed(JobId{fact.closed().job()}, time);
    case pb::Fact::kAssigned:
      return on_assigned(fact.assigned());
    case pb::Fact::kReported:
      return on_reported(fact.reported(), time);
    case pb::Fact::kHosted:
      return on_hosted(fact.hosted());
    case pb::Fact::kVacated:
      return on_vacated(WorkerId{fact.vacated()});
    case pb::Fact::kCanceled:
      return on_canceled(fact.canceled(), time);
    case pb::Fact::kForgotten:
      return on_forgotten(JobId{fact.forgotten().job()});
    case pb::Fact::kJoined:
      return on_joined(fact.joined(), time);
    case pb::Fact::kDismissed:
      return on_dismissed(fact.dismissed());
    case pb::Fact::kLeft:
      return on_left(fact.left(), time);
    case pb::Fact::kCarried:
      return on_carried(fact.carried());
    case pb::Fact::kCordon:
      return on_cordon(fact.cordon());
    case pb::Fact::kGated:
      return on_gated(fact.gated());
    case pb::Fact::kEdited:
      return on_edited(fact.edited());
    case pb::Fact::kRetried:
      return on_retried(JobId{fact.retried()}, time);
    case pb::Fact::kBenched:
      return on_benched(fact.benched());
    case pb::Fact::kWoken:
      return on_woken(time);
    case pb::Fact::kHistory:
      return on_history(fact.history(), time);
    case pb::Fact::kQueue:
      return queues_.apply(std::move(*fact.mutable_queue()));
    case pb::Fact::kAllocation:
      return queues_.apply(std::move(*fact.mutable_allocation()));
    case pb::Fact::kDroppedQueue:
      return queues_.drop(QueueId{fact.dropped_queue()});
    case pb::Fact::kOccupied:
      return on_occupied(fact.occupied());
    case pb::Fact::kChronicled:
      return on_chronicled(*fact.mutable_chronicled());
    case pb::Fact::kStopping:
    case pb::Fact::kNotice:
    case pb::Fact::kObserved:
    case pb::Fact::WHAT_NOT_SET:
      return;
  }
}

void State::on_identity(const pb::Fact::Identity& fact, WallTime time) {
  server_uid_ = fact.server_uid();
  if (started_at_ == WallTime{}) started_at_ = time;
  mention(JobId{fact.last_job()});
  mention(WorkerId{fact.last_worker()});
  queues_.mention(QueueId{fact.last_queue()});
}

Result<> State::check(const pb::Part& part) const {
  const Submit* draft = find_in(drafts_, Token{part.token()});
  return draft != nullptr ? draft->check(part) : Submit{}.check(part);
}

Result<IdSet> State::check(const pb::JobSpec& spec) const {
  const Submit* draft = find_in(drafts_, Token{spec.token()});
  IdSet ids = TRY(draft != nullptr ? draft->check(spec) : Submit{}.check(spec));
  if (spec.into_job() == 0) return ids;

  const Job* job = find_in(jobs_, JobId{spec.into_job()});
  if (job == nullptr) return fail("job {} does not exist", spec.into_job());
  if (!job->is_open || spec.opens()) {
    return fail("job {} is closed; only a job from `job open` takes more tasks", spec.into_job());
  }
  if (const auto id = job->first_shared(draft != nullptr && spec.is_graph() ? draft->ids() : ids)) {
    return fail("job {} already has a task {}; the next free id is {}", spec.into_job(), raw(*id),
                job->next_id());
  }
  return ids;
}

void State::on_staged(pb::Part part) {
  if (!check(part)) return;
  Submit& draft = drafts_[Token{part.token()}];
  retained_bytes_ -= draft.bytes();
  draft.add(std::move(part), shapes_);
  retained_bytes_ += draft.bytes();
}

Submit State::take_draft(Token token) {
  auto entry = drafts_.extract(token);
  if (!entry) return {};
  retained_bytes_ -= entry.mapped().bytes();
  return std::move(entry.mapped());
}

void State::on_submitted(pb::Fact::Submitted& fact, WallTime time) {
  const JobId id{fact.job()};
  const Token token{fact.spec().token()};
  const std::uint32_t expected_into = mention(id) != nullptr ? raw(id) : 0;
  if (expected_into == 0 && fact.spec().into_job() == raw(id)) {
    pb::JobSpec stand_in;  // Damage has lost the opening, which is no reason to lose the tasks.
    stand_in.set_opens(true);
    jobs_.try_emplace(id, id, stand_in, time, *task_counts_);
  } else if (fact.spec().into_job() != expected_into) {
    return;
  }
  auto ids = check(fact.spec());
  if (!ids) return;
  Job& job = jobs_.try_emplace(id, id, fact.spec(), time, *task_counts_).first->second;
  job_tokens_[token] = id;
  if (fact.spec().opens()) return;

  auto submit = std::make_unique<Submit>(take_draft(token));
  submit->complete(std::move(*fact.mutable_spec()), *std::move(ids), time, shapes_);
  retained_bytes_ += kSnapshotBytesPerFact + submit->bytes();
  job.add(std::move(submit));
  offer_all(job, job.submits() - 1);
  reindex(job);
  if (job.has_ended()) witness_->on_settled(job);
  if (job.opened_with) return;
  follow(job, true);
  if (!fact.is_restored()) await_others(job, time);
}

void State::on_closed(JobId id, WallTime time) {
  Job* job = mention(id);
  if (job == nullptr || !std::exchange(job->is_open, false)) return;
  job->last_ended_at = std::max(job->last_ended_at, time);
  if (!job->has_ended()) return;
  witness_->on_settled(*job);
  just_settled_.push_back(id);
}

void State::on_forgotten(JobId id) {
  Job* job = mention(id);
  if (job == nullptr || !job->has_ended()) return;
  note_forgetting(*job);
  job->holders.clear();
  just_settled_.push_back(id);
  tell_followers(job->last_ended_at);
  follow(*job, false);
  for (const auto& [task, reruns] : job->reruns) {
    retained_bytes_ -= reruns.ByteSizeLong();
    resting_.erase({from_unix_ns(reruns.rests_until()), {id, task}});
  }
  for (std::uint32_t number = 0; number < job->submits(); ++number) {
    const Submit& submit = job->submit(number);
    retained_bytes_ -=
        kSnapshotBytesPerFact + submit.bytes() + (submit.tasks.touched() * kSnapshotBytesPerTask);
    job_tokens_.erase(Token{submit.spec().token()});
  }
  if (job->opened_with) job_tokens_.erase(*job->opened_with);
  jobs_.erase(id);
}

Job* State::mention(JobId id) {
  last_job_ = std::max(last_job_, id);
  return find_in(jobs_, id);
}

const Job* State::job_with(Token token) const {
  const JobId* id = find_in(job_tokens_, token);
  return id != nullptr && token != Token{} ? &jobs_.at(*id) : nullptr;
}

std::optional<TaskRecord> State::find(TaskKey task) const {
  const Job* job = find_in(jobs_, task.job);
  const auto place = job != nullptr ? job->find(task.task) : std::nullopt;
  return place ? std::optional{job->at(*place)} : std::nullopt;
}

std::optional<TaskRecord> State::find_active(const Attempt& attempt) const {
  const auto record = find(attempt.key());
  if (!record || !record->is_active() || record->instance != attempt.instance) return {};
  return record;
}

}  // namespace towline::core
