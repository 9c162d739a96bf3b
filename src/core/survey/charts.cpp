#include "core/survey/charts.hpp"

#include <algorithm>
#include <tuple>

#include "base/containers.hpp"
#include "core/cards/fit.hpp"
#include "core/cards/terms.hpp"
#include "core/cards/window.hpp"
#include "core/model/outlines.hpp"

namespace towline::core {
namespace {

constexpr std::size_t kColumns = 180;
constexpr int kOpeningsPerCard = 4;
constexpr int kEdgesPerOpening = 200;

Period life_of(const Stint& worker, WallTime now) {
  return {worker.joined_at, worker.departure ? worker.gone_at : now};
}

double cpus_offered_by(const Stint& worker) { return static_cast<double>(worker.cpus) / kUnit; }

bool overlap(Period one, Period other) { return one.from <= other.to && other.from <= one.to; }

const Shape* first_shape_of(const Job& job) {
  return job.submits() > 0 && !job.submit(0).ids().empty() ? job.lot_at({}).shape.get() : nullptr;
}

void add_opening(const Job& job, Period period, pb::Panorama::CardDay& day) {
  const Shape* shape = first_shape_of(job);
  if (shape == nullptr || !shape->terms.has_window() || day.openings_size() == kOpeningsPerCard ||
      std::ranges::count(day.openings(), raw(job.id), &pb::Panorama::Opening::job) > 0) {
    return;
  }
  const pb::Window& window = shape->terms.window();
  pb::Panorama::Opening& opening = *day.add_openings();
  opening.set_job(raw(job.id));
  *opening.mutable_who() = who_is(job);
  opening.set_window(describe(window));
  if (is_open(window, period.from)) opening.add_edges(to_unix_ns(period.from));
  for (WallTime time = next_change(window, period.from);
       time < period.to && opening.edges_size() < kEdgesPerOpening;
       time = next_change(window, time)) {
    opening.add_edges(to_unix_ns(time));
  }
  if (opening.edges_size() % 2 == 1) opening.add_edges(to_unix_ns(period.to));
}

bool could_have(const Job& job, const WorkerRecord& worker, std::uint32_t card) {
  const Shape* shape = first_shape_of(job);
  if (shape == nullptr || !shape->wants_cards()) return false;
  if (shape->is_lease() && machine_of(worker.config.pid_space()) != shape->machine) return false;
  return std::ranges::any_of(
      candidates_for(worker.config.cards(), shape->terms).value_or(std::vector<CardSet>{}),
      [&](const CardSet& set) { return std::ranges::count(set, card) > 0; });
}

void add_to(pb::Panorama::Account& sum, const pb::Panorama::Account& part) {
  sum.set_since(sum.workers() == 0 ? part.since() : std::min(sum.since(), part.since()));
  sum.set_until(std::max(sum.until(), part.until()));
  sum.set_workers(sum.workers() + part.workers());
  sum.set_used_seconds(sum.used_seconds() + part.used_seconds());
  sum.set_idle_seconds(sum.idle_seconds() + part.idle_seconds());
}

}  // namespace

pb::Charts draw_charts(const State& state, WallTime now, Period period, int lanes) {
  const Axis axis = Axis::over(period, kColumns);
  pb::Charts charts;
  charts.set_from(to_unix_ns(axis.period.from));
  charts.set_to(to_unix_ns(axis.period.to));
  charts.set_step(axis.step.count());
  *charts.mutable_busy() = state.chronicle().busy.plot(axis, {state.started_at(), now});
  *charts.mutable_offered() = state.chronicle().offered.plot(axis, {state.started_at(), now});
  *charts.mutable_durations() = state.chronicle().durations();
  if (lanes == 0) return charts;

  std::vector<const Stint*> workers = state.stints();
  std::erase_if(workers, [&](const Stint* each) { return !overlap(life_of(*each, now), period); });
  charts.set_workers(static_cast<std::uint32_t>(workers.size()));
  if (std::cmp_greater(workers.size(), lanes)) {
    // Those that are there, and then the last to go, whose timelines a server has not shed.
    std::ranges::nth_element(
        workers, workers.begin() + lanes, std::greater{},
        [](const Stint* each) { return std::tuple{!each->departure, each->gone_at, each->id}; });
    workers.resize(lanes);
    std::ranges::sort(workers, {}, &Stint::id);
  }
  for (const Stint* worker : workers) {
    pb::Charts::Lane& lane = *charts.add_timeline();
    lane.set_worker(raw(worker->id));
    lane.set_host(worker->hostname);
    lane.set_cpus(cpus_offered_by(*worker));
    lane.set_joined_at(to_unix_ns(worker->joined_at));
    lane.set_left_at(to_unix_ns(worker->gone_at));
    *lane.mutable_busy() = state.timeline_of(*worker).plot(axis, life_of(*worker, now));
  }
  return charts;
}

void add_card_days(const State& state, WallTime now, Period period, pb::Panorama& panorama) {
  std::map<Tenures::Key, pb::Panorama::CardDay> days;
  const auto day_of = [&](const Tenures::Key& key) -> pb::Panorama::CardDay* {
    return std::cmp_less(days.size(), limits::kListedCards) ? &days[key] : find_in(days, key);
  };
  for (const auto& [id, worker] : state.workers()) {
    for (int at = 0; at < worker.config.cards_size(); ++at) {
      auto* day = day_of({worker.config.hostname(), worker.config.cards(at).name()});
      if (day == nullptr) break;
      for (const pb::Panorama::Waiter& waiter : panorama.waiters()) {
        const Job& job = state.jobs().at(JobId{waiter.job()});
        if (waiter.terms().has_window() && could_have(job, worker, at)) {
          add_opening(job, period, *day);
        }
      }
    }
  }
  for (const auto& [key, card] : state.chronicle().tenures.cards()) {
    for (const pb::Tenure& tenure : card.tenures()) {
      const WallTime until = tenure.until() != 0 ? from_unix_ns(tenure.until()) : now;
      auto* day = overlap({from_unix_ns(tenure.since()), until}, period) ? day_of(key) : nullptr;
      if (day == nullptr) continue;
      *day->mutable_past()->add_tenures() = tenure;
      if (const Job* job = find_in(state.jobs(), JobId{tenure.job()})) {
        add_opening(*job, period, *day);
      }
    }
  }
  for (auto& [key, day] : days) {
    day.mutable_past()->set_host(key.first);
    day.mutable_past()->set_card(key.second);
    *panorama.add_card_days() = std::move(day);
  }
  panorama.set_card_days_from(to_unix_ns(period.from));
  panorama.set_card_days_to(to_unix_ns(period.to));
}

void add_accounts(const State& state, WallTime now, Period period, pb::Panorama& panorama) {
  using Account = pb::Panorama::Account;
  std::map<std::pair<int, std::string>, Account> by_name;
  for (const Stint* each : state.stints()) {
    const Stint& worker = *each;
    const Period life = life_of(worker, now).within(period);
    if (life.to <= life.from) continue;
    const double seconds = to_seconds(life.length());
    const double busy =
        state.timeline_of(worker).plot({life, life.length()}, life_of(worker, now)).cpus(0);
    Account part;
    part.set_workers(1);
    part.set_since(to_unix_ns(life.from));
    part.set_until(to_unix_ns(life.to));
    part.set_used_seconds(busy * seconds);
    part.set_idle_seconds(std::max(cpus_offered_by(worker) - busy, 0.0) * seconds);
    const bool has_manager = worker.manager != pb::WorkerConfig::NO_MANAGER;
    const std::string& name = has_manager ? worker.manager_job : worker.hostname;
    Account& account = by_name[{worker.manager, name}];
    account.set_manager(worker.manager);
    account.set_name(name);
    add_to(account, part);
  }

  auto& accounts = *panorama.mutable_accounts();
  for (auto& [name, account] : by_name) *accounts.Add() = std::move(account);
  std::ranges::stable_sort(accounts, std::greater{}, &Account::idle_seconds);
  if (accounts.size() <= limits::kReportedRows) return;
  Account others;
  for (; accounts.size() >= limits::kReportedRows; accounts.RemoveLast()) {
    add_to(others, *accounts.rbegin());
  }
  *accounts.Add() = std::move(others);
}

}  // namespace towline::core
