// How a TaskRunner carries out the orders for sprints, on the boards of their shepherds.
#include "base/containers.hpp"
#include "core/model/messages.hpp"
#include "host/process/task_runner.hpp"

namespace towline::host {

void TaskRunner::start(const core::SprintStart& sprint, const Input& input) {
  log_that(sprint.first, "starts a sprint");
  const Result<> started = try_start(sprint.first, sprint.launch, input, &sprint.lineup);
  if (started) return;
  loop_.mailbox()->post(
      [this, id = sprint.lineup.sprint, first = sprint.first, error = started.error()] {
        listener_.on_sprint_end(id, {});
        listener_.on_exit(first, core::make_outcome(pb::Outcome::NO_ROOM, 0, error.message));
      });
}

void TaskRunner::begin_sprint(Shepherd& shepherd, const core::SprintLineup& lineup,
                              std::vector<io::Fd>& theirs) {
  std::ignore = prepare_board(shepherd, theirs);  // Without one, it ends with its first task.
  shepherd.sprint = lineup.sprint;
  sprinting_[lineup.sprint] = &shepherd;
  line_up(lineup);
}

// A shepherd keeps its board, since making one takes as long as all else that a sprint needs.
Result<> TaskRunner::prepare_board(Shepherd& shepherd, std::vector<io::Fd>& theirs) {
  if (!shepherd.board) {
    io::Fd file = TRY(LapBoard::make_file());
    shepherd.board = TRY(LapBoard::map(file));
    theirs.push_back(std::move(file));
  }
  shepherd.board->wipe();
  return {};
}

void TaskRunner::line_up(const core::SprintLineup& lineup) {
  Shepherd* const* found = find_in(sprinting_, lineup.sprint);
  if (found == nullptr) return;
  Shepherd& shepherd = **found;
  if (shepherd.board) shepherd.board->line_up(lineup);
  std::ranges::copy(lineup.attempts, std::back_inserter(shepherd.followers));
}

void TaskRunner::look_at_sprints() {
  loop_.mailbox()->post([this] {
    for (const auto& [id, shepherd] : sprinting_) listener_.on_laps(id, take_laps(*shepherd));
  });
}

void TaskRunner::cut(core::SprintId sprint) {
  loop_.mailbox()->post([this, sprint] {
    if (Shepherd* const* shepherd = find_in(sprinting_, sprint)) end_sprint(**shepherd);
  });
}

std::vector<core::Lap> TaskRunner::take_laps(Shepherd& shepherd) {
  auto laps = shepherd.board ? shepherd.board->take_laps() : std::vector<core::Lap>{};
  auto entry = busy_.extract(shepherd.attempt.value());
  for (std::size_t lap = 0; lap < laps.size(); ++lap) {
    log_that(entry.key(), "has ended");
    shepherd.attempt = entry.key() = take_front(shepherd.followers).value();
    log_that(entry.key(), "starts");
  }
  busy_.insert(std::move(entry));
  return laps;
}

void TaskRunner::end_sprint(Shepherd& shepherd) {
  if (sprinting_.erase(shepherd.sprint) == 0) return;
  if (shepherd.board) shepherd.board->cut();
  const std::vector<core::Lap> laps = take_laps(shepherd);
  // The shepherd may have had no room for the board.
  const bool is_in_doubt =
      !shepherd.followers.empty() && shepherd.board && !shepherd.board->has_had_laps();
  if (is_in_doubt) shepherd.board.reset();
  shepherd.followers.clear();
  listener_.on_sprint_end(shepherd.sprint, laps);
}

}  // namespace towline::host
