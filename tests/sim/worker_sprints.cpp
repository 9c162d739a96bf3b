// A simulated worker's shepherds, as they run sprints.
#include "base/containers.hpp"
#include "base/frames.hpp"
#include "core/worker/follower.hpp"
#include "sim/worker_process.hpp"

namespace towline::sim {

void WorkerProcess::carry_out(const core::SprintOrders& orders) {
  for (const auto& [first, launch, lineup] : orders.starts) {
    sprints_[lineup.sprint] = {first, launch};
    line_up(lineup);
    start(first, launch);
  }
  for (const core::SprintLineup& lineup : orders.lineups) {
    timeline.probe("sprint fed");
    line_up(lineup);
  }
  if (!orders.looks) return;
  post([this] {
    for (auto& [id, sprint] : sprints_) {
      if (!sprint.laps.empty()) timeline.probe("laps seen in a sprint");
      worker_.on_laps(now(), id, std::exchange(sprint.laps, {}));
    }
  });
}

void WorkerProcess::line_up(const core::SprintLineup& lineup) {
  Sprint& sprint = sprints_.at(lineup.sprint);
  std::string_view followers = lineup.followers;
  for (const Attempt& attempt : lineup.attempts) {
    std::string_view follower;
    require(take_frame(followers, follower), "a task was lined up without its follower");
    sprint.followers.emplace_back(attempt, follower);
  }
  require(sprint.laps.size() + sprint.followers.size() < core::kMostInSprint,
          "a sprint's laps would overwrite some that the worker has not seen");
}

void WorkerProcess::cut(core::SprintId id) {
  post([this, id] {
    const Sprint* sprint = find_in(sprints_, id);
    if (sprint != nullptr && !sprint->followers.empty()) timeline.probe("sprint cut");
    end_sprint(id);
  });
}

void WorkerProcess::end_sprint(core::SprintId id) {
  const auto entry = sprints_.extract(id);
  if (entry) worker_.on_sprint_end(now(), id, entry.mapped().laps);
}

void WorkerProcess::go_on_from(const Attempt& ended, const pb::Outcome& outcome, Duration ran_for) {
  core::SprintId its_sprint{};
  for (auto& [id, sprint] : sprints_) {
    if (sprint.running != ended) continue;
    if (!sprint.followers.empty() && core::is_lap(outcome, ran_for)) {
      timeline.probe("lap run");
      sprint.laps.push_back({ran_for});
      const auto [attempt, follower] = take_front(sprint.followers).value();
      core::turn_into(sprint.launch, follower);
      return start(sprint.running = attempt, sprint.launch);
    }
    its_sprint = id;
  }
  post([=, this] {
    end_sprint(its_sprint);
    worker_.on_exit(now().instant, ended, outcome);
  });
}

}  // namespace towline::sim
