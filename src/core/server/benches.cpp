// What the server does by itself when a worker goes bad, or a worker or a task has rested.
#include <algorithm>

#include "base/containers.hpp"
#include "base/duration.hpp"
#include "core/server/server.hpp"

namespace towline::core {
namespace {

constexpr Duration kFirstBench = 5min;
constexpr Duration kLongestBench = 1h;
constexpr Duration kLongestNap = 1min;  // The wall clock can be set.

Instant instant_of(WallTime time, Now now) {
  return now.instant + std::clamp<Duration>(time - now.wall, 0s, kLongestBench);
}

}  // namespace

void Server::pass_verdicts(Now now) {
  for (Quarantine::Verdict& verdict : planner_.quarantine().take_verdicts()) {
    const Stint& worker = state_.stint_at(verdict.worker);  // It may have left since.
    if (verdict.charge.empty()) {
      unbench(now, worker.id, "the tasks that it failed have failed elsewhere too");
      continue;
    }
    const std::uint32_t times = worker.bench.times() + (worker.is_benched() ? 0 : 1);
    const Duration span = std::min(kFirstBench * (1U << std::min(times - 1, 8U)), kLongestBench);
    const std::string sentence = worker.departure ? "has left, but its failures do not count"
                                                  : "is benched for " + format_duration(span);
    note(Level::warn,
         fmt::format("Worker {} {}, because {}", raw(worker.id), sentence, verdict.charge));
    pb::Fact fact;
    fact.mutable_benched()->set_worker(raw(worker.id));
    fact.mutable_benched()->set_job(raw(verdict.job));
    pb::Bench& bench = *fact.mutable_benched()->mutable_bench();
    bench.set_until(to_unix_ns(now.wall + span));
    bench.set_times(times);
    bench.set_why(std::move(verdict.charge));
    record(now, std::move(fact));
    if (worker.departure) continue;
    watch_bench(now, worker);
    planner_.on_bench(worker.id);
    recall(worker.id, {});
  }
}

void Server::watch_bench(Now now, const Stint& worker) {
  if (worker.is_benched()) {
    bench_ends_.set(worker.id, instant_of(from_unix_ns(worker.bench.until()), now));
  }
}

std::uint64_t Server::unbench(Now now, WorkerId id, std::string_view why) {
  const WorkerRecord* worker = find_in(state_.workers(), id);
  bench_ends_.erase(id);
  if (worker == nullptr || !worker->is_benched()) return 0;
  note(Level::info, fmt::format("Worker {} takes tasks again, because {}", raw(id), why));
  pb::Fact fact;
  fact.mutable_benched()->set_worker(raw(id));
  fact.mutable_benched()->mutable_bench()->set_times(worker->bench.times());
  record(now, std::move(fact));
  planner_.on_bench(id);
  return 1;
}

void Server::settle_steering(Now now) {
  planner_.quarantine().on_deadline(now.instant);
  pass_verdicts(now);
  while (const auto worker = bench_ends_.take_due(now.instant)) {
    unbench(now, *worker, "its bench is over");
  }
  if (const auto waking = state_.next_waking(); waking && *waking <= now.wall) {
    pb::Fact fact;
    fact.set_woken(true);
    record(now, std::move(fact));
  }
  const auto waking = state_.next_waking();
  wake_at_ = waking ? std::min(instant_of(*waking, now), now.instant + kLongestNap) : Deadline{};
}

}  // namespace towline::core
