#include "sim/states.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/journal/records.hpp"
#include "core/journal/snapshot.hpp"
#include "core/model/outlines.hpp"
#include "core/model/summaries.hpp"
#include "core/worker/launch.hpp"
#include "sim/timeline.hpp"

namespace towline::sim {
namespace {

std::string essence_of(const core::Shape& shape, std::int32_t priority, const core::State& state) {
  std::string text = fmt::format("priority {} memory {}", priority, shape.policy.memory());
  for (const core::Variant& variant : shape.variants) {
    for (const core::Need& need : variant.needs) {
      text += fmt::format(" {} {}", state.shapes().name_of(need.resource), need.amount);
    }
  }
  return text;
}

std::string essence_of(const core::State& state) {
  std::multiset<std::string> lines;
  for (const auto& [id, job] : state.jobs()) {
    for (std::uint32_t number = 0; number < job.submits(); ++number) {
      for (const core::Lot& lot : job.submit(number).lots) {
        if (lot.ready.empty() && lot.offered == 0) continue;
        lines.insert(fmt::format("{}/{} offers {} of {}, not to {}: {}", raw(id), number,
                                 lot.offered, lot.ready.lowest(SIZE_MAX), raw(lot.shape->shuns),
                                 essence_of(*lot.shape, lot.priority, state)));
      }
    }
    for (const WorkerId worker : job.holders) {
      for (const Attempt& attempt : state.workers().at(worker).attempts_of(id)) {
        const core::Use& use = state.workers().at(worker).held.at(attempt.key()).use;
        lines.insert(fmt::format("{} holds {}: {}", raw(worker), core::name_of(attempt),
                                 essence_of(*use.shape, use.priority, state)));
      }
    }
  }
  return fmt::format("{}\nwakes at {}\n{}", fmt::join(lines, "\n"),
                     to_unix_ns(state.next_waking().value_or(WallTime{})), snapshot_of(state));
}

}  // namespace

std::string snapshot_of(const core::State& state) {
  std::string bytes;
  std::ignore = core::journal::write_snapshot(state, [&](std::string_view piece) {
    bytes += piece;
    return Result<>{};
  });
  return bytes;
}

core::State replay(std::string_view journal) {
  core::State state;
  const auto scan =
      core::journal::scan(journal, [&](pb::Fact fact) { state.apply(std::move(fact)); });
  require(scan && scan->damage.empty() && scan->end == journal.size(),
          "the journal does not load whole");
  return state;
}

void require_same(const core::State& made, const core::State& right, std::string_view made_by) {
  const std::string ours = essence_of(made);
  const std::string theirs = essence_of(right);
  const auto at = static_cast<std::size_t>(std::ranges::mismatch(ours, theirs).in1 - ours.begin());
  const std::size_t from = at - std::min<std::size_t>(at, 40);
  require(ours == theirs, "{} would not give the same state: {:?} for {:?}", made_by,
          ours.substr(from, 80), theirs.substr(from, 80));
}

void require_true_to(const core::State& state, const pb::Panorama& panorama) {
  const pb::Census& census = panorama.census();
  pb::TaskCounts tasks;
  for (const auto& [id, job] : state.jobs()) {
    const pb::TaskCounts counts = core::outline(job).counts();
    tasks.set_waiting(tasks.waiting() + counts.waiting());
    tasks.set_running(tasks.running() + counts.running());
    tasks.set_finished(tasks.finished() + core::total(counts) - core::unfinished(counts));
  }
  require(census.tasks().waiting() == tasks.waiting() &&
              census.tasks().running() == tasks.running() &&
              core::total(census.tasks()) == core::total(tasks),
          "the census has lost count of the tasks");
  Amount offered = 0;
  std::uint64_t running = 0;
  std::uint64_t held = 0;
  for (const auto& [id, worker] : state.workers()) {
    offered += core::amount_in(worker.stock, core::kCpuResource);
    running += worker.load.tasks;
    held += worker.held.size();
  }
  require(std::llround(census.cpus() * kUnit) == static_cast<std::int64_t>(offered),
          "the census has lost count of the cpus");
  require(tasks.running() <= running && running <= held && census.busy_cpus() >= 0 &&
              (running > 0 || census.busy_cpus() == 0),
          "{} tasks are said to run on {} cpus, for {}", running, census.busy_cpus(),
          tasks.running());
  require(std::ranges::all_of(panorama.charts().busy().cpus(),
                              [](float cpus) { return std::isfinite(cpus) && cpus >= 0; }),
          "a chart has a value that cannot be drawn");
}

}  // namespace towline::sim
