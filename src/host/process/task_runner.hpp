// Runs a worker's tasks through shepherds. It only ever talks to sockets and pipes, so no task can
// hold up the event loop.
#pragma once

#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/ids.hpp"
#include "host/process/keeper.hpp"
#include "host/process/lap_board.hpp"
#include "host/process/shepherd.hpp"
#include "io/background.hpp"
#include "launch.pb.h"
#include "relay.pb.h"

namespace towline::host {

class TaskRunner {
 public:
  // All are called from the loop. An attempt's output all comes before its exit.
  struct Listener {
    // False pauses the attempt's output until resume_output().
    std::function<bool(const Attempt&, pb::Piece::Kind, std::string)> on_output;
    std::function<void(const Attempt&, pb::Outcome)> on_exit;
    std::function<void(core::SprintId, const std::vector<core::Lap>&)> on_laps;
    std::function<void(core::SprintId, const std::vector<core::Lap>&)> on_sprint_end;
  };

  using Input = std::shared_ptr<const std::string>;  // For a launch that has stdin.

  TaskRunner(io::EventLoop& loop, Keeper& keeper, Listener listener)
      : loop_(loop), keeper_(keeper), listener_(std::move(listener)), cleaner_(loop) {}

  void start(const Attempt& attempt, const pb::Launch& launch, const Input& input);
  void start(const core::SprintStart& sprint, const Input& input);
  void line_up(const core::SprintLineup& lineup);
  void cut(core::SprintId sprint);
  void look_at_sprints();
  void stop(const Attempt& attempt);
  void order(const Attempt& attempt, ShepherdOrder order);
  void resume_output(const Attempt& attempt);

 private:
  struct Pipe {
    pb::Piece::Kind kind{};
    io::Fd fd;
    std::optional<io::Watch> watch;  // None after the end of the stream.
  };

  struct Shepherd {
    io::Fd socket;
    io::Fd orders;
    std::optional<io::Watch> watch;
    std::optional<Attempt> attempt;  // During a sprint, the one that was last seen to run.
    core::SprintId sprint{};
    std::deque<Attempt> followers;
    std::optional<LapBoard> board;
    std::list<Pipe> pipes;
    std::string task_dir;
    std::string unsent;
    std::string received;
    std::uint64_t interpreter = 0;  // That its last task may have left.
    bool is_dismissed = false;
  };

  Result<> try_start(const Attempt& attempt, const pb::Launch& launch, const Input& input,
                     const core::SprintLineup* lineup = nullptr);
  Result<io::Fd> file_with(const Input& input);
  Result<std::unique_ptr<Shepherd>> take_shepherd(std::uint64_t interpreter);
  static void send(Shepherd& shepherd, std::span<const io::Fd> fds = {});
  void on_ready(Shepherd& shepherd);
  bool read_output(const Attempt& attempt, Pipe& pipe) const;
  void finish(Shepherd& shepherd, pb::Outcome outcome);

  // runner_sprints.cpp.
  void begin_sprint(Shepherd& shepherd, const core::SprintLineup& lineup,
                    std::vector<io::Fd>& theirs);
  static Result<> prepare_board(Shepherd& shepherd, std::vector<io::Fd>& theirs);
  std::vector<core::Lap> take_laps(Shepherd& shepherd);
  void end_sprint(Shepherd& shepherd);

  static void log_that(const Attempt& attempt, std::string_view what);

  io::EventLoop& loop_;
  Keeper& keeper_;
  Listener listener_;
  std::map<Attempt, std::unique_ptr<Shepherd>> busy_;
  std::map<core::SprintId, Shepherd*> sprinting_;  // Among the busy.
  std::vector<std::unique_ptr<Shepherd>> idle_;
  std::map<Input::weak_type, io::Fd, std::owner_less<>> input_files_;
  io::Background cleaner_;
};

}  // namespace towline::host
