// What the server does for leases. A lease is a job of one task, whose asker waits for it to start.
#include <algorithm>

#include "base/containers.hpp"
#include "base/duration.hpp"
#include "core/cards/terms.hpp"
#include "core/model/messages.hpp"
#include "core/schedule/card_reasons.hpp"
#include "core/server/server.hpp"

namespace towline::core {
namespace {

using Lease = pb::LeaseRequest;

// For the workers of a server that has just started to say what is free.
constexpr Duration kSettlingTime = 3s;
constexpr Duration kWaitRecheck = 20ms;
constexpr Duration kReasonInterval = 250ms;

// Built here, so that a key which may only lease can put nothing else into it.
pb::JobSpec job_for(const Lease& request) {
  pb::JobSpec spec;
  spec.set_token(request.spec().secret());
  spec.set_name(request.terms().rank() == pb::Terms::HOLD ? "hold" : "lease");
  spec.add_ids()->set_step(1);
  pb::TaskSpec& task = *spec.mutable_task();
  *task.mutable_args() = request.command();
  *task.mutable_lease() = request.spec();
  *task.mutable_terms() = request.terms();
  task.set_never_restart(!request.requeues());
  return spec;
}

Outgoing reply_with(Asker asker, pb::LeaseReply leases, IfStuck if_stuck = IfStuck::go) {
  pb::Reply reply;
  *reply.mutable_leases() = std::move(leases);
  return asker.answer(std::move(reply), if_stuck);
}

bool is_meant(const WorkerRecord& worker, const Lease& request) {
  return request.host().empty() ? machine_of(worker.config.pid_space()) == request.spec().machine()
                                : worker.config.hostname() == request.host();
}

bool is_any_unread(const Seats& seats) {
  return seats.empty() || std::ranges::any_of(seats, [](const auto& entry) {
           return !entry.second.cards && !entry.second.worker->config.cards().empty();
         });
}

}  // namespace

void Server::on_limited_request(Now now, PeerId peer, pb::Request request) {
  const Lease::Verb verb = request.lease().verb();
  // Only who made a job knows its token.
  const bool withdraws = request.has_cancel() && request.cancel().jobs().empty();
  const Asker asker{peer, request.id()};
  if (!withdraws && (!request.has_lease() || verb == Lease::CORDON || verb == Lease::UNCORDON)) {
    return commits_.send_now(asker.refuse(
        "this key is only for `lease` and `gpu status`; anything else takes the client key"));
  }
  const Job* job = find_in(state_.jobs(), JobId{request.lease().lease()});
  if (verb == Lease::RELEASE && job != nullptr && job->is_lease()) {
    const pb::LeaseSpec& lease = job->submit(0).spec().task().lease();
    if (lease.owner() == 0 || lease.owner() != request.lease().spec().owner()) {
      return commits_.send_now(asker.refuse(
          fmt::format("lease {} is not yours, or ~/.towline-lease-owner could not be made; {} can "
                      "end its command, and whoever runs the server can release it",
                      raw(job->id), lease.user())));
    }
  }
  on_request(now, peer, std::move(request));
}

void Server::on_lease_request(Now now, Asker asker, const Lease& request) {
  Result<pb::LeaseReply> done = pb::LeaseReply{};
  switch (request.verb()) {
    case Lease::ACQUIRE:
      return acquire(now, asker, request);
    case Lease::CORDON:
    case Lease::UNCORDON:
      done = cordon(now, request);
      break;
    case Lease::SHOW_CARDS:
      done->set_is_starting(options_.sleep_after && is_any_unread(planner_.seats()));
      for (const auto& [id, contact] : roster_.contacts()) {
        const WorkerRecord& worker = state_.workers().at(id);
        if (request.host().empty() || is_meant(worker, request)) {
          queries(now.instant).describe_cards(worker, *done);
        }
      }
      break;
    default:
      done = list_or_release(now, request);
  }
  const bool is_change = request.verb() != Lease::LIST && request.verb() != Lease::SHOW_CARDS;
  commits_.send_when_durable(
      done ? reply_with(asker, *std::move(done), is_change ? IfStuck::apologize : IfStuck::go)
           : asker.refuse(done.error().message));
}

Result<pb::LeaseReply> Server::list_or_release(Now now, const Lease& request) {
  pb::LeaseReply reply;
  const auto add = [&](JobId id) {
    *reply.add_leases() =
        queries(now.instant).describe_lease(state_.jobs().at(id), options_.lease_wait);
  };
  if (request.lease() == 0 && request.verb() == Lease::LIST) {
    for (const JobId id : leases_) add(id);
    return reply;
  }
  const Job* job = find_in(state_.jobs(), JobId{request.lease()});
  if (job == nullptr || !job->is_lease()) {
    return fail("there is no lease {}; `towline lease list` shows all", request.lease());
  }
  add(job->id);
  if (request.verb() == Lease::RELEASE) cancel(now, job->id, "it was released by hand");
  return reply;
}

Result<pb::LeaseReply> Server::cordon(Now now, const Lease& request) {
  if (request.reason().size() > limits::kCancelReasonBytes) {
    return fail("the reason is over the limit of {} bytes", limits::kCancelReasonBytes);
  }
  Cards cards;
  std::vector<std::string> hosts;  // For each.
  for (const auto& [id, contact] : roster_.contacts()) {
    const WorkerRecord& worker = state_.workers().at(id);
    if (!is_meant(worker, request)) continue;
    cards.MergeFrom(worker.config.cards());
    hosts.resize(cards.size(), worker.config.hostname());
  }
  if (cards.empty()) {
    return fail("no worker with cards runs on {}; `towline gpu status` shows all",
                request.host().empty() ? "this machine" : request.host());
  }
  CardSet chosen;
  for (const std::string& name : request.cards()) chosen.push_back(TRY(find_card(cards, name)));
  for (const std::uint32_t at : chosen) {
    pb::Fact fact;
    fact.mutable_cordon()->set_host(hosts[at]);
    fact.mutable_cordon()->set_card(identity_of(cards[static_cast<int>(at)]));
    fact.mutable_cordon()->set_reason(request.reason());
    fact.mutable_cordon()->set_is_lifted(request.verb() == Lease::UNCORDON);
    record(now, std::move(fact));
  }
  planner_.on_cordons();
  return {};
}

void Server::acquire(Now now, Asker asker, const Lease& request) {
  const Token token{request.spec().secret()};
  if (state_.job_with(token) == nullptr) {
    const pb::JobSpec spec = job_for(request);
    Result<IdSet> checked = state_.check(spec);
    if (token == Token{} || spec.ByteSizeLong() > limits::kLeaseBytes) {
      checked = fail("the request is malformed");
    }
    if (leases_.size() >= limits::kLeases) checked = fail("there are too many leases already");
    if (request.instance() > 0) checked = fail("the server has forgotten the lease");
    if (!checked) return commits_.send_now(asker.refuse(checked.error().message));
    on_submit(now, asker, spec);
  }
  claimants_[token] = {asker, request.instance()};
  if (const Job* job = state_.job_with(token)) {
    unfollowed_.erase(job->id);
    planner_.set_absent(job->id, false);
  }
}

// One that is stopped or dead could not take its cards, so nobody is to be drained for it.
void Server::on_claimant_reachable(PeerId peer, bool is_reachable) {
  for (const auto& [token, claimant] : claimants_) {
    const Job* job = claimant.asker.peer == peer ? state_.job_with(token) : nullptr;
    if (job != nullptr && !job->has_ended()) planner_.set_absent(job->id, !is_reachable);
  }
}

// When it is accepted, and after a restart.
void Server::open_lease(Now now, const Job& job) {
  leases_.insert(job.id);
  if (const auto wait = longest_wait(job.submit(0).spec().task(), options_.lease_wait)) {
    lease_waits_.set(job.id, now.instant + (job.submitted_at + *wait - now.wall));
  }
}

// After the planner, so that a grant which is possible at the deadline wins.
void Server::settle_leases(Now now) {
  while (const auto id = lease_waits_.take_due(now.instant)) end_wait(now, state_.jobs().at(*id));
  const bool may_explain = now.instant >= explain_leases_at_;
  if (may_explain) explain_leases_at_ = now.instant + kReasonInterval;
  for (auto each = claimants_.begin(); each != claimants_.end();) {
    const Job* job = state_.job_with(each->first);
    const bool is_done =
        job == nullptr || !job->is_lease() || answer_claimant(now, *job, each->second, may_explain);
    each = is_done ? claimants_.erase(each) : std::next(each);
  }
}

void Server::end_wait(Now now, const Job& job) {
  const TaskRecord task = job.at({});
  if (task.instance > 0 || task.state > pb::ASSIGNED) return;
  const std::string& machine = job.submit(0).spec().task().lease().machine();
  const bool has_heard = std::ranges::any_of(planner_.seats(), [&](const auto& entry) {
    return entry.second.cards && machine_of(entry.second.worker->config.pid_space()) == machine;
  });
  // A crash can have lost the news of a grant, which only the worker can then tell again.
  const Seat* seat = find_in(planner_.seats(), task.worker);
  const bool has_told = seat != nullptr && seat->cards;
  const bool is_being_granted =
      task.state == pb::ASSIGNED && (is_in_contact(task.worker) || !has_told);
  if (is_being_granted || (!has_heard && now.instant < started_at_ + kSettlingTime)) {
    return lease_waits_.set(job.id, now.instant + kWaitRecheck);
  }
  const pb::LeaseInfo info = queries(now.instant).describe_lease(job, options_.lease_wait);
  cancel(now, job.id,
         fmt::format("it was not granted within {}{}{}",
                     format_duration(Duration{info.gives_up_at() - info.asked_at()}),
                     info.why().empty() ? "" : ", because ", info.why()));
}

// True once it has had its last answer.
bool Server::answer_claimant(Now now, const Job& job, Claimant& claimant, bool may_explain) {
  const TaskRecord task = job.at({});
  const bool is_due_a_reason = task.state == pb::WAITING && (may_explain || !claimant.told);
  if (is_due_a_reason) {
    if (const auto why = why_never_leased(*job.lot_at({}).shape, state_)) cancel(now, job.id, *why);
  }
  const bool is_granted = task.state == pb::RUNNING && task.instance >= claimant.instance;
  if (!is_granted && !job.has_ended() && !is_due_a_reason) return false;

  pb::LeaseReply leases;
  pb::LeaseInfo& info = *leases.add_leases();
  info = queries(now.instant).describe_lease(job, options_.lease_wait);
  if (is_granted) info.set_door(state_.workers().at(task.worker).config.lease_door());
  const bool is_final = is_granted || job.has_ended();
  if (!is_final && std::exchange(claimant.told, info.why()) == info.why()) return false;
  Outgoing message =
      reply_with(claimant.asker, std::move(leases), is_final ? IfStuck::go : IfStuck::wait);
  std::get<pb::Reply>(message.message).set_interim(!is_final);
  // A grant's assignment is on disk already, and the worker restates that it has begun.
  is_granted || commits_.trouble() ? commits_.send_now(std::move(message))
                                   : commits_.send_when_durable(std::move(message));
  return is_final;
}

void Server::forget_claimants(Instant now, PeerId peer) {
  std::erase_if(claimants_, [&](const auto& entry) {
    const Job* job = state_.job_with(entry.first);
    if (entry.second.asker.peer == peer && job != nullptr) await_follower(now, job->id);
    return entry.second.asker.peer == peer;
  });
}

void Server::order_drain(const Drain& drain) {
  const std::string why = fmt::format("{} needs its card", call_job(state_, drain.for_job));
  note(Level::info, fmt::format("Task {}@{} is drained, because {}", raw(drain.attempt.job),
                                raw(drain.attempt.task), why));
  pb::ToWorker message;
  write_to(*message.mutable_drain()->mutable_attempt(), drain.attempt);
  message.mutable_drain()->set_why(why);
  tell(drain.worker, std::move(message));
}

}  // namespace towline::core
