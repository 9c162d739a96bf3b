#include "host/process/shepherd.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <thread>

#include "base/frames.hpp"
#include "base/limits.hpp"
#include "core/model/lease.hpp"
#include "core/model/messages.hpp"
#include "core/worker/follower.hpp"
#include "host/process/declared_files.hpp"
#include "host/process/interpreter.hpp"
#include "host/process/lap_board.hpp"
#include "host/process/memory_watch.hpp"
#include "host/process/mishap.hpp"
#include "host/process/task_dir.hpp"
#include "host/process/task_process.hpp"
#include "host/process/tree.hpp"
#include "io/system.hpp"

namespace towline::host {
namespace {

// For the likes of `tee` in a process substitution, which end by themselves just after the task.
constexpr Duration kStragglerGrace = 200ms;
constexpr Duration kKillInterval = 20ms;
constexpr Duration kIdleInterpreterLife = 30s;

// All our signals are blocked, so one that was sent is still pending.
bool take_termination_signal() {
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int signal : {SIGHUP, SIGINT, SIGTERM}) ::sigaddset(&signals, signal);
  const timespec now{};
  return ::sigtimedwait(&signals, nullptr, &now) > 0;
}

Duration cpu_time_of_children() {
  rusage usage{};
  ::getrusage(RUSAGE_CHILDREN, &usage);
  return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1s +
         (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1us;
}

class Shepherd {
 public:
  Shepherd(const io::Fd& worker, const io::Fd& orders) : worker_(worker), orders_(orders) {}

  void serve() {
    pb::Launch launch;
    for (std::vector<io::Fd> fds; receive(launch, fds); fds.clear()) {
      environment_.clear();
      const pb::Outcome outcome = launch.begins_sprint() ? sprint(launch, fds) : run(launch, fds);
      std::ignore = io::write_all(worker_.get(), frame_message(outcome));
    }
    end_interpreter();
  }

  // On a thread of its own, since serve() is deaf while its child has yet to exec. The process ends
  // when serve() does.
  [[noreturn]] void guard() {
    std::array<pollfd, 2> events{{{worker_.get(), POLLRDHUP, 0}, {orders_.get(), POLLIN, 0}}};
    pollfd& worker = events[0];
    // An order can come just before its task has started.
    for (std::optional<ShepherdOrder> due; worker.revents == 0;) {
      if (::poll(events.data(), events.size(), due ? 1 : -1) > 0 && events[1].revents != 0) {
        due.emplace();
        if (::read(orders_.get(), &*due, sizeof *due) <= 0) due = {ShepherdOrder::Kind::kill};
      }
      if (due && obey(*due)) due.reset();
    }
    is_stopping_ = true;
    if ((worker.revents & POLLHUP) == 0) {
      signal_descendants(SIGINT);
      worker.events = 0;  // Only the worker's death cuts the grace short.
      ::poll(&worker, 1, static_cast<int>(core::kStopGrace / 1ms));
    }
    kill_all();
  }

 private:
  // False if there was no process to signal.
  bool obey(ShepherdOrder order) {
    if (order.kind == ShepherdOrder::Kind::signal) return signal_listeners(order.signal);
    is_draining_ = true;
    if (order.kind == ShepherdOrder::Kind::kill) kill_all();
    return terminate_descendants({}, order.signal);
  }

  [[noreturn]] static void kill_all() {
    while (true) {
      signal_descendants(SIGKILL);
      std::this_thread::sleep_for(kKillInterval);
    }
  }

  // Gives the outcome of the task that it ends with. Without a wiped board, that is the first.
  pb::Outcome sprint(pb::Launch& launch, std::span<const io::Fd> fds) {
    if (fds.size() > (launch.has_stdin() ? 1 : 0)) {
      if (Result<LapBoard> board = LapBoard::map(fds.back())) board_ = *std::move(board);
    }
    Instant began = io::instant();
    pb::Outcome outcome = run(launch, fds);
    while (board_ && !is_stopping_) {
      const Instant now = io::instant();
      const core::Lap lap{now - began, outcome.usage().cpu_seconds(), outcome.usage().peak_kib()};
      const auto follower = core::is_lap(outcome, lap.ran_for) ? board_->go_on(lap) : std::nullopt;
      if (!follower) break;
      began = now;
      if (!core::turn_into(launch, *follower)) environment_.clear();
      outcome = run(launch, fds);
    }
    return outcome;
  }

  pb::Outcome run(pb::Launch& launch, std::span<const io::Fd> fds) {
    pb::Outcome outcome = run_among_its_files(launch, fds);
    outcome.set_hit_bystander(take_termination_signal());
    for (const pb::Sink* sink : {&launch.out(), &launch.err()}) {
      const bool has_finished = core::is_success(outcome) && !is_stopping_ && !is_draining_;
      if (has_finished && sink->remove_if_finished()) ::unlink(sink->path().c_str());
    }
    return outcome;
  }

  pb::Outcome run_among_its_files(pb::Launch& launch, std::span<const io::Fd> fds) {
    const bool has_directory = !launch.task_dir().empty();
    Result<> ready = has_directory ? make_task_dir(launch) : Result<>{};
    if (ready) ready = prepare_declared_files(launch);
    pb::Outcome outcome = core::make_outcome(pb::Outcome::STOPPED);
    if (!ready) outcome = core::not_started(ready.error());
    if (ready && !is_stopping_ && !is_draining_) outcome = run_processes(launch, fds);
    if (const Result<> made = core::is_success(outcome) ? check_outputs(launch) : Result<>{};
        !made) {
      outcome.set_kind(pb::Outcome::FILES_LOST);
      outcome.set_message(made.error().message);
    }
    if (!has_directory) return outcome;
    if (outcome.kind() == pb::Outcome::EXITED && outcome.code() != 0) {
      outcome.set_message(read_error_file(launch.error_file()));
    }
    remove_tree(launch.task_dir());
    return outcome;
  }

  pb::Outcome run_processes(pb::Launch& launch, std::span<const io::Fd> fds) {
    if (!interpreter_.can_take(launch)) end_interpreter();
    std::optional<MemoryWatch> memory;
    if (launch.memory_limit() > 0) memory.emplace(launch.memory_limit(), launch.cgroup());
    const int door = memory ? memory->cgroup_door() : -1;
    if (!launch.has_call() && environment_.empty()) environment_ = environment_of(launch);
    pb::Outcome outcome = launch.has_call() ? interpreter_.call(launch, fds, door)
                                            : run_task_process(launch, environment_, fds, door);
    if (interpreter_.is_up() && launch.call().interpreter() != 0 && !is_stopping_ &&
        !is_draining_) {
      return outcome;
    }
    interpreter_.dismiss();
    end_stragglers();
    if (memory) memory->finish(outcome);
    const Duration before = std::exchange(cpu_time_, cpu_time_of_children());
    outcome.mutable_usage()->set_cpu_seconds(static_cast<float>(to_seconds(cpu_time_ - before)));
    return outcome;
  }

  void end_interpreter() {
    if (!interpreter_.is_up()) return;
    interpreter_.dismiss();
    end_stragglers();
    cpu_time_ = cpu_time_of_children();
  }

  bool receive(pb::Launch& launch, std::vector<io::Fd>& fds) {
    // A read that waited would also be woken, in vain, when the worker takes the last outcome.
    pollfd worker{worker_.get(), POLLIN, 0};
    const int patience = interpreter_.is_up() ? static_cast<int>(kIdleInterpreterLife / 1ms) : -1;
    if (::poll(&worker, 1, patience) == 0) end_interpreter();
    received_.clear();
    std::array<char, 16384> buffer;
    while (!parse_frame(received_, launch)) {
      const ssize_t size = io::receive_with_fds(worker_, buffer, fds);
      if (size <= 0) return false;
      received_.append(buffer.data(), static_cast<std::size_t>(size));
    }
    return true;
  }

  // SIGTERM, because a shell's background jobs ignore SIGINT.
  void end_stragglers() const {
    // The grace is for them too: a script can end at once, while its program saves its state.
    if (is_draining_) wait_until_childless(io::instant() + limits::kDuration);
    if (wait_until_childless(io::instant() + kStragglerGrace)) return;
    if (!is_stopping_) signal_descendants(SIGTERM);
    if (wait_until_childless(io::instant() + core::kStopGrace)) return;
    do {
      signal_descendants(SIGKILL);
    } while (!wait_until_childless(io::instant() + kKillInterval));
  }

  const io::Fd& worker_;
  const io::Fd& orders_;
  Interpreter interpreter_;
  std::optional<LapBoard> board_;
  std::vector<char*> environment_;  // It points into the launch, and serves many laps.
  std::string received_;
  Duration cpu_time_{};  // Of all its tasks so far.
  std::atomic<bool> is_stopping_ = false;
  std::atomic<bool> is_draining_ = false;
};

}  // namespace

void run_shepherd(const io::Fd& worker, const io::Fd& orders) {
  ::prctl(PR_SET_NAME, "tl-shepherd");
  adopt_orphans();
  Shepherd shepherd{worker, orders};
  try {
    std::thread{&Shepherd::guard, &shepherd}.detach();
    shepherd.serve();
  } catch (const std::system_error& error) {
    decline(worker, error.code().value());
  }
  ::_exit(0);
}

void decline(const io::Fd& worker, int error) {
  std::ignore = io::write_all(worker.get(), frame_message(no_room(error)));
}

std::string frame_message(const google::protobuf::MessageLite& message) {
  std::string frame;
  put_frame(frame, [&] { std::ignore = message.AppendToString(&frame); });
  return frame;
}

bool parse_frame(std::string_view bytes, google::protobuf::MessageLite& message) {
  std::string_view contents;
  return take_frame(bytes, contents) && bytes.empty() &&
         message.ParseFromArray(contents.data(), static_cast<int>(contents.size()));
}

}  // namespace towline::host
