// What the server tells about leases and cards.
#include <algorithm>

#include "base/containers.hpp"
#include "core/cards/terms.hpp"
#include "core/model/messages.hpp"
#include "core/model/outlines.hpp"
#include "core/model/summaries.hpp"
#include "core/server/queries.hpp"

namespace towline::core {
namespace {

void add_holdings(const Seat& seat, pb::LeaseInfo& info) {
  for (int at = 0; seat.cards && at < seat.cards->cards_size(); ++at) {
    for (const Holder& holder : seat.cards->cards(at).holders()) {
      if (holder.attempt().job() != info.id() || has_ended(holder)) continue;
      info.add_cards(seat.worker->config.cards(at).name());
      if (holder.phase() == Holder::DRAINING) info.set_state(pb::LeaseInfo::DRAINING);
    }
  }
}

std::string how_it_ended(const Job& job) {
  if (job.count(pb::CANCELED) > 0) return job.cancel_reason.value_or("");
  if (job.count(pb::FINISHED) > 0) return "it was given back";
  const pb::Outcome failure = job.describe({}).failure();
  const bool is_lost = failure.kind() == pb::Outcome::NOT_RESTARTED && failure.message().empty();
  return is_lost ? "its worker has gone" : explain(failure);
}

}  // namespace

pb::LeaseInfo Queries::describe_lease(const Job& job, Duration lease_wait) const {
  const pb::TaskSpec& spec = job.submit(0).spec().task();
  const TaskRecord task = job.at({});
  pb::LeaseInfo info;
  info.set_id(raw(job.id));
  info.set_user(spec.lease().user());
  info.set_pid(spec.lease().pid());
  *info.mutable_terms() = spec.terms();
  if (spec.terms().has_window()) info.mutable_terms()->mutable_window()->clear_shifts();
  *info.mutable_command() = spec.args();
  info.set_instance(task.instance);
  info.set_asked_at(to_unix_ns(job.submitted_at));
  info.set_granted_at(to_unix_ns(task.started_at));
  if (const Stint* worker = state_.stint_of(task.worker)) info.set_host(worker->hostname);
  if (job.has_ended()) {
    info.set_state(pb::LeaseInfo::ENDED);
    info.set_ended_at(to_unix_ns(job.last_ended_at));
    info.set_why(how_it_ended(job));
  } else if (task.state == pb::RUNNING) {
    info.set_state(pb::LeaseInfo::HOLDING);
    if (const Seat* seat = find_in(planner_.seats(), task.worker)) add_holdings(*seat, info);
  } else {
    info.set_why(waits_for(job).value_or(""));
    info.set_opens_at(
        to_unix_ns(planner_.hours().opens_at(*job.lot_at({}).shape).value_or(WallTime{})));
    const auto wait = task.instance == 0 ? longest_wait(spec, lease_wait) : std::nullopt;
    if (wait) info.set_gives_up_at(to_unix_ns(job.submitted_at + *wait));
  }
  return info;
}

void Queries::describe_cards(const WorkerRecord& worker, pb::LeaseReply& reply) const {
  const Seat* seat = find_in(planner_.seats(), worker.id);
  for (int at = 0; at < worker.config.cards_size(); ++at) {
    if (seat != nullptr && seat->is_second_with(worker.config.cards(at))) continue;
    pb::CardInfo& info = *reply.add_cards();
    info.set_host(worker.config.hostname());
    info.set_door(worker.config.lease_door());
    *info.mutable_card() = worker.config.cards(at);
    if (const pb::Cordon* cordon = state_.cordon_on(worker, info.card())) {
      *info.mutable_cordon() = *cordon;
    }
    if (seat == nullptr || !seat->cards || !roster_.contacts().at(worker.id).is_reachable()) {
      info.mutable_state()->set_health(pb::CardState::UNKNOWN);
      info.mutable_state()->set_trouble("its worker has not reported");
      continue;
    }
    *info.mutable_state() = seat->cards->cards(at);
    if (std::cmp_less(at, seat->awaited_by.size())) info.set_awaited_by(raw(seat->awaited_by[at]));
    for (const Holder& holder : info.state().holders()) {
      const Job* job = find_in(state_.jobs(), JobId{holder.attempt().job()});
      *info.add_who() = job != nullptr ? who_is(*job) : pb::CardInfo::Who{};
    }
  }
}

}  // namespace towline::core
