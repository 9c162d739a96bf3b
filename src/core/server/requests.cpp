// What the server does for clients.
#include "base/containers.hpp"
#include "base/limits.hpp"
#include "core/model/messages.hpp"
#include "core/server/server.hpp"

namespace towline::core {
namespace {

template <class Change>
Outgoing change_each(Asker asker, const google::protobuf::RepeatedField<std::uint32_t>& ids,
                     const Change& change) {
  pb::Reply reply;
  pb::Reply::Changed& changed = *reply.mutable_changed();
  for (const std::uint32_t id : ids) changed.add_counts(change(id));
  return asker.answer(std::move(reply), IfStuck::apologize);
}

}  // namespace

void Server::on_request(Now now, PeerId peer, pb::Request request) {
  const Asker asker{peer, request.id(), request.keeps_notices()};
  last_busy_ = now.instant;
  if (ending_ && !request.has_shutdown() && !request.has_receipts()) {
    // Unless the run is ending, the client will put its request to the next server.
    if (ending_->how == Shutdown::stop) {
      commits_.send_when_durable(asker.refuse("the server is stopping"));
    }
    return;
  }
  serve(now, asker, std::move(request));
}

void Server::serve(Now now, Asker asker, pb::Request request) {
  const auto send = [&](Outgoing message) { commits_.send_when_durable(std::move(message)); };
  const auto list = [&](const auto& what) {
    send(asker.answer_or_refuse(queries(now.instant).list(what)));
  };
  switch (request.what_case()) {
    case pb::Request::kDescribe: {
      pb::Reply reply;
      *reply.mutable_server() = options_.info;
      reply.mutable_server()->set_journal_trouble(commits_.last_complaint());
      return commits_.send_now(asker.answer(std::move(reply)));
    }
    case pb::Request::kShutdown:
      return on_shutdown(now, asker, request.shutdown().how());
    case pb::Request::kSubmit:
      return on_submit(now, asker, std::move(*request.mutable_submit()));
    case pb::Request::kSubmitExtended:
      return on_submit(now, asker, std::move(*request.mutable_submit_extended()));
    case pb::Request::kSubmitWithTerms:
      return on_submit(now, asker, std::move(*request.mutable_submit_with_terms()));
    case pb::Request::kSubmitWithPolicy:
      return on_submit(now, asker, std::move(*request.mutable_submit_with_policy()));
    case pb::Request::kSteer:
      return send(asker.answer_or_refuse(steer(now, request.steer()), IfStuck::apologize));
    case pb::Request::kWhy:
      return send(asker.answer_or_refuse(why(now, request.why())));
    case pb::Request::kSurvey:
      return send(asker.answer_or_refuse(survey(now, request.survey())));
    case pb::Request::kLease:
      return on_lease_request(now, asker, request.lease());
    case pb::Request::kStage:
      return on_stage(now, asker, std::move(*request.mutable_stage()));
    case pb::Request::kListJobs:
      return list(request.list_jobs());
    case pb::Request::kListSubmits:
      return list(request.list_submits());
    case pb::Request::kListTasks:
      return list(request.list_tasks());
    case pb::Request::kListWorkers:
      return list(request.list_workers());
    case pb::Request::kClose:
      return send(change_each(asker, request.close().jobs(),
                              [&](std::uint32_t id) { return close(now, JobId{id}); }));
    case pb::Request::kCancel:
      return on_cancel(now, asker, request.cancel());
    case pb::Request::kForget:
      return send(change_each(asker, request.forget().jobs(),
                              [&](std::uint32_t id) { return forget(now, JobId{id}); }));
    case pb::Request::kStopWorkers:
      return send(change_each(asker, request.stop_workers().workers(),
                              [&](std::uint32_t id) { return stop_worker(now, WorkerId{id}); }));
    case pb::Request::kWatch:
      return on_watch(asker, request.watch());
    case pb::Request::kReceipts:
      return on_receipts(request.receipts());
    case pb::Request::kFlushJournal:
      return send(commits_.trouble() ? asker.refuse(*commits_.trouble())
                                     : asker.answer({}, IfStuck::apologize));
    case pb::Request::kFleet:
      return on_fleet_request(now, asker, request.fleet());
    case pb::Request::kDebugDump:
    case pb::Request::kReadJournal:
    case pb::Request::kPruneJournal:
      return chores_.push_back({asker, std::move(request)});
    case pb::Request::WHAT_NOT_SET:
      return send(asker.refuse(
          fmt::format("the server is Towline {}, which is too old for this command; upgrade it and "
                      "run `towline server restart`",
                      options_.info.version())));
  }
}

void Server::on_shutdown(Now now, Asker asker, pb::Request::Shutdown::How how) {
  using Wish = pb::Request::Shutdown;
  if (how == Wish::SLEEP && (!options_.sleep_after || !state_.unfinished_jobs().empty() ||
                             commits_.last_proposed_job() != 0)) {
    return commits_.send_now(asker.refuse(std::string{kHasWork}));
  }
  const Shutdown unless_asleep = how == Wish::STOP ? Shutdown::stop : Shutdown::restart;
  shut_down(now, how == Wish::SLEEP ? Shutdown::sleep : unless_asleep);
  ending_.value().askers.push_back(asker);
}

void Server::on_cancel(Now now, Asker asker, const pb::Request::Cancel& request) {
  if (request.reason().size() > limits::kCancelReasonBytes) {
    return commits_.send_now(asker.refuse(
        fmt::format("the reason is over the limit of {} bytes", limits::kCancelReasonBytes)));
  }
  if (auto* proposed = commits_.find_proposed(request.token())) {
    proposed->cancel_reason = request.reason();
  }
  if (const Job* job = state_.job_with(Token{request.token()})) {
    cancel(now, job->id, job->is_lease() ? "it was called off" : request.reason());
  }
  commits_.send_when_durable(change_each(asker, request.jobs(), [&](std::uint32_t id) {
    return cancel(now, JobId{id}, request.reason());
  }));
}

std::uint64_t Server::cancel(Now now, JobId id, const std::string& reason) {
  if (!state_.unfinished_jobs().contains(id)) return 0;
  const std::uint64_t canceled = state_.jobs().at(id).unfinished();
  pb::Fact fact;
  fact.mutable_canceled()->set_job(raw(id));
  fact.mutable_canceled()->set_reason(reason);
  record(now, std::move(fact));
  return canceled;
}

std::uint64_t Server::close(Now now, JobId id) {
  const Job* job = find_in(state_.jobs(), id);
  if (job == nullptr || !job->is_open) return 0;
  pb::Fact fact;
  fact.mutable_closed()->set_job(raw(id));
  record(now, std::move(fact));
  return 1;
}

std::uint64_t Server::forget(Now now, JobId id) {
  const Job* job = find_in(state_.jobs(), id);
  if (job == nullptr || !job->has_ended()) return 0;
  pb::Fact fact;
  fact.mutable_forgotten()->set_job(raw(id));
  record(now, std::move(fact));
  return 1;
}

std::uint64_t Server::stop_worker(Now now, WorkerId id, bool is_idle) {
  if (!roster_.contacts().contains(id)) return 0;
  pb::Fact fact;
  fact.mutable_dismissed()->set_worker(raw(id));
  fact.mutable_dismissed()->set_is_idle(is_idle);
  record(now, std::move(fact));
  review_seat(id);
  dismiss_if_due(id);
  return 1;
}

void Server::on_watch(Asker asker, const pb::Request::Watch& watch) {
  for (Outgoing& notice : watchers_.add(asker, watch)) commits_.send_now(std::move(notice));
  if (!watch.follow_output()) return;

  for (const std::uint32_t id : watch.jobs()) {
    const Job* job = find_in(state_.jobs(), JobId{id});
    if (job == nullptr) continue;
    unfollowed_.erase(job->id);
    pb::ToWorker message;
    message.set_resend_output(id);
    for (const WorkerId worker : job->holders) tell(worker, message, IfStuck::go);
  }
}

void Server::on_receipts(const pb::Receipts& receipts) {
  std::map<PeerId, pb::ToWorker> messages;
  for (const pb::Receipts::Receipt& receipt : receipts.receipts()) {
    const auto task = state_.find(attempt_from(receipt.attempt()).key());
    const Roster::Contact* contact = task ? find_in(roster_.contacts(), task->worker) : nullptr;
    const auto peer = contact != nullptr ? contact->peer : std::nullopt;
    if (peer) *messages[*peer].mutable_receipts()->add_receipts() = receipt;
  }
  for (auto& [peer, message] : messages) commits_.send_now({peer, std::move(message)});
}

}  // namespace towline::core
