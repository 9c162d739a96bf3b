#include "host/process/shepherd.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <thread>

#include "base/bytes.hpp"
#include "base/limits.hpp"
#include "core/model/lease.hpp"
#include "core/model/messages.hpp"
#include "core/worker/launch.hpp"
#include "host/process/declared_files.hpp"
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

// All our signals are blocked, so one that was sent is still pending.
bool take_termination_signal() {
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int signal : {SIGHUP, SIGINT, SIGTERM}) ::sigaddset(&signals, signal);
  const timespec now{};
  return ::sigtimedwait(&signals, nullptr, &now) > 0;
}

class Shepherd {
 public:
  explicit Shepherd(const io::Fd& worker) : worker_(worker) {}

  void serve() {
    pb::Launch launch;
    for (std::vector<io::Fd> fds; receive(launch, fds); fds.clear()) {
      if (launch.may_be_drained() && !fds.empty()) {
        std::thread{&Shepherd::heed_drains, this, std::move(fds.back())}.detach();
        fds.pop_back();
      }
      pb::Outcome outcome = run(launch, fds);
      outcome.set_hit_bystander(take_termination_signal());
      for (const pb::Sink* sink : {&launch.out(), &launch.err()}) {
        const bool has_finished = core::is_success(outcome) && !is_stopping_ && !is_draining_;
        if (has_finished && sink->remove_if_finished()) ::unlink(sink->path().c_str());
      }
      std::ignore = io::write_all(worker_.get(), frame_message(outcome));
    }
  }

  // On a thread of its own, since serve() is deaf while its child has yet to exec. The process ends
  // when serve() does.
  [[noreturn]] void guard() {
    pollfd worker{worker_.get(), POLLRDHUP, 0};
    while (::poll(&worker, 1, -1) <= 0) continue;
    is_stopping_ = true;
    if ((worker.revents & POLLHUP) == 0) {
      signal_descendants(SIGINT);
      worker.events = 0;  // Only the worker's death cuts the grace short.
      ::poll(&worker, 1, static_cast<int>(core::kStopGrace / 1ms));
    }
    kill_all();
  }

 private:
  // The first byte begins a drain, and the second ends its grace. No task follows such a one.
  void heed_drains(const io::Fd& orders) {
    char order = 0;
    if (::read(orders.get(), &order, 1) <= 0) return;
    is_draining_ = true;
    // The task may be just about to start.
    for (pollfd next{orders.get(), POLLIN, 0}; !terminate_descendants();) {
      if (::poll(&next, 1, 1) != 0) break;
    }
    if (::read(orders.get(), &order, 1) > 0) kill_all();
  }

  [[noreturn]] static void kill_all() {
    while (true) {
      signal_descendants(SIGKILL);
      std::this_thread::sleep_for(kKillInterval);
    }
  }

  pb::Outcome run(pb::Launch& launch, std::span<const io::Fd> fds) const {
    const bool has_directory = !launch.task_dir().empty();
    Result<> ready = has_directory ? make_task_dir(launch) : Result<>{};
    if (ready) ready = prepare_declared_files(launch);
    pb::Outcome outcome = core::make_outcome(pb::Outcome::STOPPED);
    if (!ready) outcome = core::not_started(ready.error());
    if (ready && !is_stopping_ && !is_draining_) outcome = run_task_process(launch, fds);
    end_stragglers();
    if (const Result<> made = core::is_success(outcome) ? check_outputs(launch) : Result<>{};
        !made) {
      outcome = core::make_outcome(pb::Outcome::FILES_LOST, 0, made.error().message);
    }
    if (!has_directory) return outcome;
    if (outcome.kind() == pb::Outcome::EXITED && outcome.code() != 0) {
      outcome.set_message(read_error_file(launch.error_file()));
    }
    remove_tree(launch.task_dir());
    return outcome;
  }

  bool receive(pb::Launch& launch, std::vector<io::Fd>& fds) {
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
  std::string received_;
  std::atomic<bool> is_stopping_ = false;
  std::atomic<bool> is_draining_ = false;
};

}  // namespace

void run_shepherd(const io::Fd& worker) {
  ::prctl(PR_SET_NAME, "tl-shepherd");
  adopt_orphans();
  Shepherd shepherd{worker};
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
  put(frame, static_cast<std::uint32_t>(message.ByteSizeLong()));
  std::ignore = message.AppendToString(&frame);
  return frame;
}

bool parse_frame(std::string_view bytes, google::protobuf::MessageLite& message) {
  std::uint32_t size = 0;
  return take(bytes, size) && bytes.size() == size &&
         message.ParseFromArray(bytes.data(), static_cast<int>(size));
}

}  // namespace towline::host
