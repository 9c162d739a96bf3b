#include "core/schedule/planner.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "core/cards/terms.hpp"
#include "core/model/successes.hpp"

namespace towline::core {
namespace {

constexpr std::size_t kSeatsPerRound = 16;
// Each takes a millisecond or two.
constexpr double kPairsPerStep = 20'000;  // Of a seat and a shape.
constexpr double kTasksPerStep = 2000;
constexpr double kPlacementsPerStep = 100;
constexpr double kEmptyRoundEffort = 0.01;
constexpr int kTriesToFill = 4;
// A round looks at every shape even for one worker. With hundreds of shapes, a round for each
// result would take all of the server's time, so it rests this long or until a whole window is due.
constexpr Duration kRestPerShape = 5us;

// Room that is held can become needless through events that concern only other workers.
constexpr Duration kSecondLookAfter = 2s;
constexpr Duration kShortestRefusal = 1s;
constexpr Duration kLongestRefusal = 1min;

double share_of(const Placement& placement, const Amounts& total) {
  auto share = static_cast<double>(placement.use.shape->variants[placement.use.variant].nodes);
  for (const Need& need : placement.use.needs()) {
    share = std::max(
        share, static_cast<double>(need.on(total)) / static_cast<double>(total[need.resource]));
  }
  return share * static_cast<double>(placement.tasks);
}

bool has_cordon(const WorkerRecord& worker, const State& state) {
  return std::ranges::any_of(worker.config.cards(), [&](const pb::Card& card) {
    return state.cordon_on(worker, card) != nullptr;
  });
}

}  // namespace

pb::Fact assignment_of(const Placement& placement, const State& state) {
  const Submit& submit = state.jobs().at(placement.lot.job).submit(placement.lot.submit);
  pb::Fact fact;
  pb::Fact::Assigned& assigned = *fact.mutable_assigned();
  assigned.set_worker(raw(placement.worker));
  assigned.set_job(raw(placement.lot.job));
  assigned.set_variant(placement.use.variant);
  for (const WorkerId other : placement.other_workers) assigned.add_other_workers(raw(other));
  for (const std::uint32_t position :
       submit.lots[placement.lot.lot].ready.lowest(placement.tasks)) {
    assigned.add_tasks(raw(submit.id_at(position)));
  }
  return fact;
}

void Planner::add(WorkerId worker, Deadline ends_at) {
  unseat(worker);
  Seat& seat = board_.seats[worker] = {.worker = &state_.workers().at(worker), .ends_at = ends_at};
  seat.has_cordon = has_cordon(*seat.worker, state_);
  const std::string_view machine = machine_of(seat.worker->config.pid_space());
  if (seat.worker->config.cards().empty() || machine.empty()) return;
  for (const auto& [id, other] : state_.workers()) {
    if (id < worker && !other.config.cards().empty() &&
        machine_of(other.config.pid_space()) == machine) {
      seat.elders.push_back(&other);
    }
  }
}

void Planner::remove(WorkerId worker) {
  unseat(worker);
  const WorkerRecord& leaver = state_.workers().at(worker);
  if (leaver.config.cards().empty()) return;
  for (auto& [id, seat] : board_.seats) std::erase(seat.elders, &leaver);
}

void Planner::unseat(WorkerId worker) {
  set_open(worker, false);
  const auto seat = board_.seats.extract(worker);
  if (seat && !seat.mapped().parked.empty()) find_unread_jobs();
  refusals_.erase(worker);
  changed_cards_.erase(worker);
  with_cards_.erase(worker);
  if (!state_.workers().at(worker).config.cards().empty()) cards_due_at_ = Instant{};
}

void Planner::on_cards(WorkerId worker, pb::CardStates states) {
  Seat& seat = board_.seats.at(worker);
  update_cards(seat, std::move(states));
  if (!seat.cards) return;
  with_cards_.insert(worker);
  changed_cards_.insert(worker);
}

void Planner::on_cordons() {
  changed_cards_ = with_cards_;
  are_all_due_next_ = true;
  for (auto& [id, seat] : board_.seats) seat.has_cordon = has_cordon(*seat.worker, state_);
}

void Planner::on_bench(WorkerId worker) {
  are_all_due_next_ = true;
  on_relieved(worker);
}

void Planner::on_steered() {
  are_all_due_next_ = true;
  cards_due_at_ = Instant{};
}

void Planner::set_absent(JobId lease, bool is_absent) {
  if (is_absent ? board_.absent_leases.insert(lease).second
                : board_.absent_leases.erase(lease) > 0) {
    cards_due_at_ = Instant{};
  }
}

void Planner::on_clock(Now now) {
  wall_ = now.wall;
  if (!board_.hours.update(now, state_.ready())) return;
  are_all_due_next_ = true;
  cards_due_at_ = now.instant;
}

void Planner::set_open(WorkerId worker, bool is_open) {
  Seat* seat = find_in(board_.seats, worker);
  if (seat == nullptr || std::exchange(seat->is_open, is_open) == is_open) return;
  if (seat->cards) changed_cards_.insert(worker);
  const Amounts& stock = seat->worker->stock;
  board_.stock.resize(std::max(board_.stock.size(), stock.size()));
  for (ResourceId resource = 0; resource < stock.size(); ++resource) {
    board_.stock[resource] += is_open ? stock[resource] : -stock[resource];
  }
  if (is_open) return on_relieved(worker);
  are_all_due_next_ |= board_.reservations.has_any(worker);
  board_.reservations.withdraw(worker);
  second_looks_.erase(worker);
  for (auto* set : {&due_, &due_next_, &underused_, &busy_}) set->erase(worker);
}

bool Planner::moves_on(Instant now, WorkerId worker, const pb::Progress& result) {
  const Shape* shape = quarantine_.claim_move(state_.workers().at(worker), result);
  return shape != nullptr && has_alternative(now, *shape, worker, board_.seats);
}

void Planner::on_report(Instant now, WorkerId worker, const pb::Fact::Reported& report) {
  Seat* seat = find_in(board_.seats, worker);
  if (seat == nullptr) return;
  bool has_refused = false;
  for (const pb::Attempt& returned : report.returned()) {
    const Attempt attempt = attempt_from(returned);
    if (!seat->worker->holds(attempt) || !state_.find_active(attempt)) continue;
    seat->refused.insert(seat->worker->held.at(attempt.key()).use);
    has_refused = true;
  }
  bool has_results = false;
  bool has_unparked = false;
  for_each_progress(report, [&](const pb::Progress& progress) {
    if (!progress.has_outcome()) return;
    const Attempt attempt = attempt_from(progress.attempt());
    has_results = true;
    has_unparked |= seat->parked.erase(attempt) > 0;
    if (state_.find_active(attempt)) {
      board_.paces.observe(attempt.job, span_from(progress.ran_for()));
      quarantine_.on_result(now, *seat->worker, progress);
    }
  });
  if (has_unparked && !board_.unread_jobs.empty()) find_unread_jobs();

  seat->is_congested = has_refused || (seat->is_congested && !has_results);
  if (has_refused) seat->slots.clear();
  if (has_results) {
    seat->refused.clear();
    seat->refusal_lasts = {};
    refusals_.erase(worker);
  } else if (has_refused) {
    // A machine can find room at any time, but units come free only with a result.
    const Duration longest = seat->obstacle.empty() ? kLongestRefusal : kShortestRefusal;
    seat->refusal_lasts = std::clamp(2 * seat->refusal_lasts, kShortestRefusal, longest);
    refusals_.set(worker, now + seat->refusal_lasts);
  }
}

void Planner::on_parked(WorkerId worker, const Attempt& attempt) {
  Seat* seat = find_in(board_.seats, worker);
  if (seat == nullptr || !seat->worker->holds(attempt)) return;
  seat->parked.insert(attempt);
  if (is_relayed(attempt.job) && board_.unread_jobs.insert(attempt.job).second) {
    are_all_due_next_ = true;
  }
  on_relieved(worker);
}

bool Planner::is_relayed(JobId id) const {
  const Job* job = find_in(state_.jobs(), id);
  return job != nullptr && job->is_relayed();
}

void Planner::on_obstacle(WorkerId worker, std::string obstacle) {
  board_.seats.at(worker).obstacle = std::move(obstacle);
}

void Planner::find_unread_jobs() {
  std::set<JobId> jobs;
  for (const auto& [id, seat] : board_.seats) {
    for (const JobId job : seat.parked_jobs()) {
      if (is_relayed(job)) jobs.insert(job);
    }
  }
  if (std::exchange(board_.unread_jobs, jobs) == jobs) return;
  are_all_due_next_ = true;
  cards_due_at_ = Instant{};
}

void Planner::on_relieved(WorkerId worker) {
  const Seat* seat = find_in(board_.seats, worker);
  if (seat != nullptr && seat->is_open && !due_.contains(worker)) due_next_.insert(worker);
  if (seat != nullptr && seat->cards) changed_cards_.insert(worker);
}

void Planner::on_settled(JobId job) {
  if (did_any_want_cards_) cards_due_at_ = Instant{};
  board_.paces.forget(job);
  quarantine_.forget(job);
  board_.absent_leases.erase(job);
  may_reservations_be_outdated_ = true;
  for (const WorkerId worker : underused_) on_relieved(worker);
}

Planner::Step Planner::plan(Instant now) {
  take_news(now);
  if (are_cards_due(now)) return plan_cards(now);
  Window window = next_window();
  Step step;
  Round::Result result = play(now, window, step.effort);
  for (const Reservation& reservation : result.reservations) {
    board_.reservations.add(reservation);
    board_.holding_since.try_emplace(reservation.bucket.first, board_.turnover);
    second_looks_.set(reservation.worker, now + kSecondLookAfter);
  }
  for (const Placement& placement : result.placements) {
    remember(now, placement);
    step.effort +=
        (1 / kPlacementsPerStep) + (static_cast<double>(placement.tasks) / kTasksPerStep);
  }
  if (result.is_cut_short) due_next_.insert(window.workers.begin(), window.workers.end());
  step.placements = std::move(result.placements);
  const Duration rest = kRestPerShape * std::ssize(state_.ready().lines());
  rested_at_ = now + std::chrono::floor<std::chrono::milliseconds>(rest);
  return step;
}

bool Planner::are_cards_due(Instant now) const {
  return !with_cards_.empty() && (!changed_cards_.empty() || is_due(cards_due_at_, now) ||
                                  tasks_seen_by_cards_ != state_.ready().tasks_arrived());
}

// Cards go first, since one that idles costs more than a cpu. While nothing asks for them, only the
// workers that have changed need a look.
Planner::Step Planner::plan_cards(Instant now) {
  const bool do_any_want_cards = std::ranges::any_of(
      state_.ready().lines(), [](const auto& entry) { return entry.second.shape->wants_cards(); });
  const bool is_for_all =
      std::exchange(did_any_want_cards_, do_any_want_cards) || do_any_want_cards;
  CardRound::Result result =
      CardRound{{now, wall_}, state_, board_, is_for_all ? with_cards_ : changed_cards_}.play();
  for (const WorkerId worker : result.changed) on_relieved(worker);
  for (const Placement& placement : result.placements) remember(now, placement);
  changed_cards_.clear();
  tasks_seen_by_cards_ = state_.ready().tasks_arrived();
  cards_due_at_ = result.has_given_way ? now + kSecondLookAfter : Deadline{};
  if (result.is_cut_short) cards_due_at_ = now;
  const double effort = (static_cast<double>(result.steps) / kPairsPerStep) +
                        (static_cast<double>(result.placements.size()) / kPlacementsPerStep);
  // The other tasks get their turn in the same step, however many cards there are.
  return {std::move(result.placements), std::move(result.drains), std::move(result.changed),
          std::min(effort, 0.9)};
}

// A worker that would be underused is offered other tasks a few times, and then goes without.
Round::Result Planner::play(Instant now, Window& window, double& effort) {
  for (int tries = 1; !window.workers.empty() && !state_.ready().empty(); ++tries) {
    Round::Result result = Round{now, state_.ready(), board_, window}.play();
    const std::size_t pairs = (window.workers.size() + 4) * (state_.ready().lines().size() + 20);
    effort += static_cast<double>(pairs) / kPairsPerStep;
    if (result.underused.empty()) return result;

    underused_.insert(result.underused.begin(), result.underused.end());
    for (const Placement& placement : result.placements) {
      if (!result.underused.contains(placement.worker)) continue;
      window.barred.insert({placement.worker, {placement.use.shape->id, placement.use.priority}});
    }
    if (tries < kTriesToFill) continue;
    std::erase_if(window.workers, [&](WorkerId each) { return result.underused.contains(each); });
  }
  effort += kEmptyRoundEffort;
  return {};
}

void Planner::take_news(Instant now) {
  const ReadyQueue& ready = state_.ready();
  if (std::exchange(lots_seen_, ready.lots_arrived()) != ready.lots_arrived()) {
    are_all_due_next_ = true;
    const auto is_gone = [&](const auto& entry) { return !ready.lines().contains(entry.first); };
    std::erase_if(board_.last_served, is_gone);
    std::erase_if(board_.holding_since, is_gone);
    for (const auto& [shape, line] : ready.lines()) {
      board_.last_served.try_emplace(shape, board_.turnover);
      shuns_.on_ready(now, *line.shape, board_.seats);
    }
  }
  for (const WorkerId worker : shuns_.review(now, ready, quarantine_, board_.seats)) {
    on_relieved(worker);
  }
  if (std::exchange(tasks_seen_, ready.tasks_arrived()) != ready.tasks_arrived()) {
    due_next_.merge(std::exchange(underused_, {}));
  }
  while (const auto worker = refusals_.take_due(now)) {
    board_.seats.at(*worker).refused.clear();
    on_relieved(*worker);
  }
  while (const auto worker = second_looks_.take_due(now)) on_relieved(*worker);
  if (!due_.empty()) return;

  if (std::exchange(may_reservations_be_outdated_, false)) {
    for (const WorkerId worker : board_.reservations.outdated(ready)) on_relieved(worker);
  }
  due_ = std::exchange(due_next_, {});
  if (!std::exchange(are_all_due_next_, false)) return;
  for (const auto& [id, seat] : board_.seats) {
    if (seat.is_open) due_.insert(due_.end(), id);
  }
}

// With nothing to place, all that is due is dealt with at once. A worker that cannot get rid of a
// job's output must not get more of that job, but others may, so it has a round to itself.
Window Planner::next_window() {
  const std::size_t shapes = state_.ready().lines().size();
  const std::size_t affordable = static_cast<std::size_t>(kPairsPerStep) / (shapes + 1);
  const std::size_t most =
      shapes == 0 ? SIZE_MAX : std::clamp<std::size_t>(affordable, 1, kSeatsPerRound);
  Window window{.passed_over = board_.unread_jobs};
  for (bool is_alone = false; !due_.empty() && window.workers.size() < most && !is_alone;) {
    const WorkerId worker = *due_.begin();
    const std::set<JobId> parked = board_.seats.at(worker).parked_jobs();
    is_alone = !parked.empty();
    if (is_alone && !window.workers.empty()) break;
    window.passed_over.insert(parked.begin(), parked.end());
    window.workers.push_back(worker);
    due_.erase(worker);
    board_.reservations.withdraw(worker);
    second_looks_.erase(worker);
    underused_.erase(worker);
    tidy(board_.seats.at(worker));
  }
  return window;
}

void Planner::tidy(Seat& seat) {
  if (seat.worker->is_idle()) busy_.erase(seat.worker->id);
  if (seat.slots.empty()) return;
  const auto held = seat.unparked();
  std::erase_if(seat.slots, [&](const auto& entry) {
    const std::uint32_t* count = find_in(held, entry.first);
    return count == nullptr || *count <= entry.second;
  });
}

void Planner::remember(Instant now, const Placement& placement) {
  shuns_.on_placed(now, *placement.use.shape, placement.worker);
  Seat& seat = board_.seats.at(placement.worker);
  may_reservations_be_outdated_ = true;
  busy_.insert(placement.worker);
  busy_.insert(placement.other_workers.begin(), placement.other_workers.end());
  board_.turnover += share_of(placement, seat.worker->stock) / static_cast<double>(busy_.size());
  board_.last_served[placement.use.shape->id] = board_.turnover;
  board_.holding_since.erase(placement.use.shape->id);
  if (placement.is_ahead) seat.slots[placement.use] = placement.slots;
  if (std::uint32_t* slots = placement.is_ahead ? nullptr : find_in(seat.slots, placement.use)) {
    *slots += static_cast<std::uint32_t>(placement.tasks);
  }
}

bool Planner::has_news() const {
  const ReadyQueue& ready = state_.ready();
  return !due_.empty() || !due_next_.empty() || are_all_due_next_ ||
         may_reservations_be_outdated_ || lots_seen_ != ready.lots_arrived() ||
         tasks_seen_ != ready.tasks_arrived();
}

Deadline Planner::next_deadline() const {
  if (are_cards_due(Instant{})) return Instant{};
  if (!has_news()) {
    return earliest({second_looks_.next(), refusals_.next(), shuns_.next_deadline(),
                     with_cards_.empty() ? Deadline{} : cards_due_at_});
  }
  return due_.empty() && due_next_.size() < kSeatsPerRound ? rested_at_ : Instant{};
}

}  // namespace towline::core
