// How the server takes new tasks.
#include <ranges>

#include "base/containers.hpp"
#include "core/model/messages.hpp"
#include "core/model/spec.hpp"
#include "core/schedule/reasons.hpp"
#include "core/server/server.hpp"

namespace towline::core {
namespace {

constexpr std::size_t kMostLotsWarnedOf = 100;

// And not after its write. What joins an open job, or follows others, must keep its order among
// their facts. A lease then shares one sync with its grant.
bool is_applied_at_once(const pb::JobSpec& spec) {
  return spec.into_job() != 0 || follows_others(spec) || spec.task().has_lease();
}

Result<> check_awaited(const pb::JobSpec& spec, const State& state) {
  for (const auto* others : {&spec.after(), &spec.after_any()}) {
    for (const std::uint32_t id : *others) {
      if (state.jobs().contains(JobId{id})) continue;
      return fail("job {}, which this one is to come after, does not exist or was forgotten", id);
    }
  }
  return {};
}

Result<> shift_ids(pb::JobSpec& spec, std::uint64_t by) {
  for (pb::IdRange& range : *spec.mutable_ids()) {
    if (range.last() + by > UINT32_MAX) {
      return fail("job {} has no ids left above its highest; name free ones with --array",
                  spec.into_job());
    }
    range.set_first(static_cast<std::uint32_t>(range.first() + by));
    range.set_last(static_cast<std::uint32_t>(range.last() + by));
  }
  return {};
}

}  // namespace

void Server::on_stage(Now now, Asker asker, pb::Part part) {
  const Token token{part.token()};
  const Submit* draft = find_in(state_.drafts(), token);
  if (state_.job_with(token) != nullptr || (draft != nullptr && part.number() < draft->parts())) {
    return commits_.send_now(asker.answer({}));
  }
  if (CommitQueue::Submission* proposed = commits_.find_proposed(part.token())) {
    if (proposed->fact.has_staged() && proposed->fact.staged().number() == part.number()) {
      return proposed->askers.push_back(asker);
    }
    return commits_.send_now(asker.refuse("a part was sent before the last was answered"));
  }
  if (const Result<> checked = state_.check(part); !checked) {
    abandon(now, token);
    return commits_.send_now(asker.refuse(checked.error().message));
  }
  pb::Fact fact;
  *fact.mutable_staged() = std::move(part);
  commits_.propose({std::move(fact), {asker}});
}

void Server::on_submit(Now now, Asker asker, pb::JobSpec spec) {
  const Token token{spec.token()};
  const auto refuse = [&](const Error& error) {
    abandon(now, token);
    commits_.send_now(asker.refuse(error.message));
  };
  if (const Job* job = state_.job_with(token)) return confirm_submission(now.instant, asker, *job);
  if (CommitQueue::Submission* proposed = commits_.find_proposed(spec.token())) {
    if (proposed->fact.has_submitted()) return proposed->askers.push_back(asker);
    return refuse({"the submit was sent before its last part was answered"});
  }
  if (const auto& trouble = commits_.trouble(); trouble && is_applied_at_once(spec)) {
    return commits_.send_now(asker.refuse_job_for_disk(*trouble));
  }
  if (const JobId id{spec.into_job()}; id != JobId{}) {
    const Result<> added = add_to_open_job(now, std::move(spec));
    if (added && !watchers_.follower_of(id)) await_follower(now.instant, id);
    return added ? confirm_submission(now.instant, asker, state_.jobs().at(id))
                 : refuse(added.error());
  }
  if (const auto checked = state_.check(spec); !checked) return refuse(checked.error());
  if (const auto checked = check_awaited(spec, state_); !checked) return refuse(checked.error());
  pb::Fact fact;
  fact.set_time(to_unix_ns(now.wall));
  fact.mutable_submitted()->set_job(std::max(raw(state_.last_job()), commits_.last_proposed_job()) +
                                    1);
  const bool is_at_once = is_applied_at_once(spec);
  *fact.mutable_submitted()->mutable_spec() = std::move(spec);
  if (!is_at_once) return commits_.propose({std::move(fact), {asker}});
  commits_.record(fact);
  on_accepted(now, {std::move(fact), {asker}});
}

Result<> Server::add_to_open_job(Now now, pb::JobSpec spec) {
  const Job* job = find_in(state_.jobs(), JobId{spec.into_job()});
  if (job != nullptr && spec.shifts_ids()) TRY(shift_ids(spec, job->next_id()));
  TRY(state_.check(spec));
  pb::Fact fact;
  fact.mutable_submitted()->set_job(spec.into_job());
  *fact.mutable_submitted()->mutable_spec() = std::move(spec);
  record(now, std::move(fact));
  return {};
}

void Server::on_accepted(Now now, CommitQueue::Submission submission) {
  const JobId job{submission.fact.submitted().job()};
  const Token draft{submission.fact.staged().token()};
  apply(now, std::move(submission.fact));
  if (draft != Token{}) {
    drafts_.set(draft, now.instant + options_.reconnect_timeout);
    for (const Asker& asker : submission.askers) commits_.send_now(asker.answer({}));
    return;
  }
  const Job& accepted = state_.jobs().at(job);
  await_follower(now.instant, job);
  if (accepted.is_lease()) open_lease(now, accepted);
  for (const Asker& asker : submission.askers) {
    if (!accepted.is_lease()) confirm_submission(now.instant, asker, accepted);
  }
  if (submission.cancel_reason) cancel(now, job, *submission.cancel_reason);
}

void Server::confirm_submission(Instant now, Asker asker, const Job& job) {
  if (asker.keeps_notices) watchers_.keep_notices(asker.peer, job.id);
  pb::Reply reply;
  reply.set_submitted(raw(job.id));
  if (job.submits() == 0) return commits_.send_now(asker.answer(std::move(reply)));

  const Submit& submit = job.submit(job.submits() - 1);
  const auto& lots = submit.lots;
  for (const Lot& lot : lots | std::views::take(kMostLotsWarnedOf)) {
    const auto why = why_never(now, *lot.shape, planner_.seats(), state_);
    if (!why || job.unfinished() == 0) continue;
    reply.set_warning(fmt::format("{} job {} will wait for other workers: {}",
                                  lots.size() > 1 ? "Some tasks of" : "The tasks of", raw(job.id),
                                  *why));
    break;
  }
  if (const auto why = state_.why_aborted(job)) {
    reply.set_warning(fmt::format("Job {} is aborted, because {}", raw(job.id), *why));
  }
  Outgoing answer = asker.answer(std::move(reply), IfStuck::apologize);
  is_applied_at_once(submit.spec()) ? commits_.send_when_durable(std::move(answer))
                                    : commits_.send_now(std::move(answer));
}

void Server::abandon(Now now, Token draft) {
  if (!state_.drafts().contains(draft)) return;
  if (commits_.find_proposed(raw(draft)) != nullptr) {
    return drafts_.set(draft, now.instant + options_.reconnect_timeout);
  }
  pb::Fact fact;
  fact.set_abandoned(raw(draft));
  record(now, std::move(fact));
}

}  // namespace towline::core
