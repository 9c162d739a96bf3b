#include "core/model/summaries.hpp"

#include <fmt/format.h>

#include "base/signals.hpp"
#include "base/text.hpp"

namespace towline::core {
namespace {

std::string describe_signal(int signal) {
  const std::string name = signal_name(static_cast<std::uint32_t>(signal));
  return fmt::format("signal {}{}", signal, name.starts_with("SIG") ? " (" + name + ")" : "");
}

}  // namespace

std::uint64_t count_of(const pb::TaskCounts& counts, pb::TaskState state) {
  switch (state) {
    case pb::RUNNING:
      return counts.running();
    case pb::FINISHED:
      return counts.finished();
    case pb::FAILED:
      return counts.failed();
    case pb::CANCELED:
      return counts.canceled();
    case pb::ABORTED:
      return counts.aborted();
    default:
      return counts.waiting();
  }
}

pb::TaskState job_state(const pb::TaskCounts& counts, bool is_open) {
  for (const pb::TaskState state :
       {pb::RUNNING, pb::WAITING, pb::FAILED, pb::ABORTED, pb::CANCELED}) {
    if (count_of(counts, state) > 0) return state;
  }
  return is_open ? pb::OPENED : pb::FINISHED;
}

std::string explain(const pb::Outcome& failure) {
  switch (failure.kind()) {
    case pb::Outcome::EXITED:
      if (!failure.message().empty()) return failure.message();
      return fmt::format("exit code {}", failure.code());
    case pb::Outcome::SIGNALED:
      return fmt::format("killed by {}", describe_signal(failure.code()));
    case pb::Outcome::TIMED_OUT:
      return "time limit reached";
    case pb::Outcome::CRASH_LIMIT:
      if (!failure.message().empty()) return failure.message();
      return fmt::format("lost {} while running, which is its --crash-limit",
                         counted(static_cast<std::uint64_t>(failure.code()), "worker"));
    case pb::Outcome::NOT_RESTARTED:
      if (!failure.message().empty()) return "it was drained, because " + failure.message();
      return "lost its worker, and its --crash-limit is never-restart";
    case pb::Outcome::UNSUPERVISED:
      return "its parent process was killed";
    default:
      return failure.message();
  }
}

int exit_status(const pb::Outcome& failure) {
  constexpr int kAsTheTimeoutCommand = 124;
  switch (failure.kind()) {
    case pb::Outcome::EXITED:
    case pb::Outcome::NOT_STARTED:
      return failure.code();
    case pb::Outcome::SIGNALED:
      return 128 + failure.code();
    case pb::Outcome::TIMED_OUT:
      return kAsTheTimeoutCommand;
    case pb::Outcome::OUT_OF_MEMORY:
      return 128 + kSigKill;
    default:
      return 1;
  }
}

}  // namespace towline::core
