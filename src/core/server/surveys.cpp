// What the server adds to a survey of its state, and records only for that.
#include <algorithm>
#include <numeric>

#include "base/containers.hpp"
#include "core/server/server.hpp"
#include "core/survey/survey.hpp"

namespace towline::core {

pb::Census Server::census() const {
  pb::Census census =
      take_census(state_, [this](WorkerId worker) { return is_in_contact(worker); });
  count_soft_state(census);
  return census;
}

void Server::count_soft_state(pb::Census& census) const {
  census.set_trouble(commits_.trouble().value_or(""));
  census.set_lane_recoveries(lane_recoveries_);
  census.mutable_cards()->Resize(kCardStandings.size(), 0);
  for (const auto& [id, contact] : roster_.contacts()) {
    const WorkerRecord& worker = state_.workers().at(id);
    const Seat* seat = worker.config.cards().empty() ? nullptr : find_in(planner_.seats(), id);
    for (int at = 0; at < worker.config.cards_size(); ++at) {
      const pb::Card& card = worker.config.cards(at);
      if (seat != nullptr && seat->is_second_with(card)) continue;
      census.set_card_bytes(census.card_bytes() + card.memory());
      CardStanding standing = CardStanding::unknown;
      if (seat != nullptr && seat->cards && contact.is_reachable()) {
        standing =
            standing_of(card, seat->cards->cards(at), state_.cordon_on(worker, card) != nullptr);
        census.set_used_card_bytes(census.used_card_bytes() + seat->cards->cards(at).used());
      }
      ++(*census.mutable_cards())[raw(standing)];
    }
  }
}

Result<pb::Reply> Server::survey(Now now, const pb::Survey& request) {
  pb::Reply reply;
  pb::Panorama& panorama = *reply.mutable_panorama() = TRY(core::survey(
      state_, now.wall, request, [this](WorkerId worker) { return is_in_contact(worker); }));
  panorama.set_is_live(true);
  count_soft_state(*panorama.mutable_census());
  for (pb::Panorama::Worker& row : *panorama.mutable_workers()) add_soft_state(now.instant, row);

  const Queries answers = queries(now.instant);
  pb::LeaseReply cards;
  for (const auto& [id, contact] : roster_.contacts()) {
    if (cards.cards_size() < limits::kListedCards) {
      answers.describe_cards(state_.workers().at(id), cards);
    }
  }
  panorama.mutable_cards()->Swap(cards.mutable_cards());
  for (pb::Panorama::Waiter& waiter : *panorama.mutable_waiters()) {
    if (!request.with_card_days()) break;
    pb::Request::Why question;
    question.set_job(waiter.job());
    const auto reasons = TRY(why(now, question)).reasons().reasons();
    const auto main = std::ranges::max_element(reasons, {}, &pb::Reason::tasks);
    if (main != reasons.end()) waiter.set_why(main->text());
  }

  for (pb::QueueInfo& queue : fleet_.describe_all(now)) {
    for (pb::Panorama::Queue& row : *panorama.mutable_queues()) {
      if (row.info().queue().id() != queue.queue().id()) continue;
      *queue.mutable_queue() = row.info().queue();
      *row.mutable_info() = queue;
    }
  }

  if (request.job() == 0) return reply;
  pb::Request::Why question;
  question.set_job(request.job());
  if (request.has_task()) question.set_task(request.task());
  const pb::Reply::Reasons reasons = TRY(why(now, question)).reasons();
  *panorama.mutable_closeup()->mutable_reasons() = reasons.reasons();
  panorama.mutable_closeup()->set_why_aborted(reasons.why_aborted());
  return reply;
}

void Server::add_soft_state(Instant now, pb::Panorama::Worker& row) const {
  const WorkerId id{row.info().id()};
  if (const Seat* seat = find_in(planner_.seats(), id); seat != nullptr && seat->ends_at) {
    row.mutable_info()->set_time_left(std::max<Duration>(*seat->ends_at - now, 0s).count());
  }
  const Roster::Contact* contact = find_in(roster_.contacts(), id);
  if (contact == nullptr || !contact->strain) return;
  row.set_cpu_percent(contact->strain->cpu_percent);
  row.set_memory_percent(contact->strain->memory_percent);
}

void Server::on_overview(Now now, WorkerId worker, pb::Overview overview) {
  const auto& cpus = overview.cpu_percent();
  const auto memory = static_cast<float>(std::max<std::uint64_t>(overview.memory_bytes(), 1));
  roster_.contacts().at(worker).strain = {
      std::accumulate(cpus.begin(), cpus.end(), 0.0F) /
          static_cast<float>(std::max(cpus.size(), 1)),
      100 * (1 - (static_cast<float>(overview.free_memory_bytes()) / memory))};
  pb::Fact fact;
  fact.mutable_observed()->set_worker(raw(worker));
  *fact.mutable_observed()->mutable_overview() = std::move(overview);
  publish(now, std::move(fact));
}

void Server::record_tenures(Now now, const WorkerRecord& worker, const pb::CardStates& states) {
  const Tenures& tenures = state_.chronicle().tenures;
  for (int at = 0; at < std::min(states.cards_size(), worker.config.cards_size()); ++at) {
    std::set<std::uint32_t> jobs;
    for (const Holder& holder : states.cards(at).holders()) jobs.insert(holder.attempt().job());
    const Tenures::Key card{worker.config.hostname(), worker.config.cards(at).name()};
    if (!tenures.has_room_for(card) || std::ranges::equal(jobs, tenures.jobs_on(card, worker.id))) {
      continue;
    }
    pb::Fact fact;
    fact.mutable_occupied()->set_worker(raw(worker.id));
    fact.mutable_occupied()->set_card(static_cast<std::uint32_t>(at));
    fact.mutable_occupied()->mutable_jobs()->Assign(jobs.begin(), jobs.end());
    record(now, std::move(fact));
  }
}

}  // namespace towline::core
