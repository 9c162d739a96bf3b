// A simulated worker's shepherds, as they run sprints.
#include "base/containers.hpp"
#include "core/worker/launch.hpp"
#include "sim/worker_process.hpp"

namespace towline::sim {

void WorkerProcess::start(const core::SprintStart& sprint) {
  sprints_[sprint.attempts.front()] = {sprint};
  start(sprint.attempts.front(), sprint.launch);
}

void WorkerProcess::cut(const Attempt& first) {
  post([this, first] {
    const Sprint* sprint = find_in(sprints_, first);
    if (sprint != nullptr && !sprint->laps.empty()) timeline.probe("sprint cut");
    end_sprint(first);
  });
}

void WorkerProcess::end_sprint(const Attempt& first) {
  const auto entry = sprints_.extract(first);
  if (entry) worker_.on_sprint_end(now().instant, first, entry.mapped().laps);
}

void WorkerProcess::go_on_from(const Attempt& ended, const pb::Outcome& outcome, Duration ran_for) {
  std::optional<Attempt> its_sprint;
  for (auto& [first, sprint] : sprints_) {
    const std::vector<Attempt>& attempts = sprint.start.attempts;
    const std::size_t at = sprint.laps.size();
    if (attempts.at(at) != ended) continue;
    if (at + 1 < attempts.size() && core::is_lap(outcome, ran_for)) {
      timeline.probe("lap run");
      sprint.laps.push_back({ran_for});
      pb::Launch& launch = sprint.start.launch;
      core::turn_into(launch, launch.followers(static_cast<int>(at)));
      return start(attempts[at + 1], launch);
    }
    its_sprint = first;
  }
  post([=, this] {
    if (its_sprint) end_sprint(*its_sprint);
    worker_.on_exit(now().instant, ended, outcome);
  });
}

}  // namespace towline::sim
