#include "host/process/task_runner.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/containers.hpp"
#include "core/model/messages.hpp"
#include "core/worker/launch.hpp"
#include "host/process/task_dir.hpp"
#include "io/log.hpp"

namespace towline::host {
namespace {

using For = io::Watch::For;

// More than the largest pipe holds. It matters only if the pipe was handed to a process outside
// the task, which could write for ever.
constexpr int kMostReadsAfterExit = 64;
// With more idle ones than this, the oldest makes way for a task that needs another, or none.
constexpr std::size_t kInterpretersSpared = 16;

}  // namespace

void TaskRunner::log_that(const Attempt& attempt, std::string_view what) {
  io::log(Level::debug, "Task {}@{} {}", raw(attempt.job), raw(attempt.task), what);
}

void TaskRunner::start(const Attempt& attempt, const pb::Launch& launch, const Input& input) {
  log_that(attempt, "starts");
  if (const Result<> started = try_start(attempt, launch, input); !started) {
    loop_.mailbox()->post([this, attempt, error = started.error()] {
      listener_.on_exit(attempt, core::make_outcome(pb::Outcome::NO_ROOM, 0, error.message));
    });
  }
}

Result<> TaskRunner::try_start(const Attempt& attempt, const pb::Launch& launch, const Input& input,
                               const core::SprintLineup* lineup) {
  std::list<Pipe> pipes;
  std::vector<io::Fd> theirs;
  for (const auto kind : {pb::Piece::OUT, pb::Piece::ERR}) {
    if (!core::is_piped(kind == pb::Piece::OUT ? launch.out() : launch.err())) continue;
    io::FdPair ends = TRY(io::make_pipe());
    theirs.push_back(std::move(ends.theirs));
    Pipe& pipe = pipes.emplace_back();
    pipe.kind = kind;
    pipe.fd = std::move(ends.ours);
    io::set_nonblocking(pipe.fd);
    pipe.watch.emplace(loop_, pipe.fd, For::reading,
                       [this, attempt, &pipe] { read_output(attempt, pipe); });
  }
  std::erase_if(input_files_, [](const auto& entry) { return entry.first.expired(); });
  if (input) theirs.push_back(TRY(file_with(input)));
  std::unique_ptr<Shepherd> shepherd = TRY(take_shepherd(launch.call().interpreter()));
  if (lineup != nullptr) begin_sprint(*shepherd, *lineup, theirs);
  shepherd->interpreter = launch.call().interpreter();
  shepherd->attempt = attempt;
  shepherd->pipes = std::move(pipes);
  shepherd->task_dir = launch.task_dir();
  shepherd->unsent = frame_message(launch);
  send(*shepherd, theirs);
  busy_[attempt] = std::move(shepherd);
  return {};
}

// The file is in memory, is made once for all tasks of a job, and is sealed against their writing.
Result<io::Fd> TaskRunner::file_with(const Input& input) {
  if (!input_files_.contains(input)) {
    io::Fd file{::memfd_create("stdin", MFD_CLOEXEC | MFD_ALLOW_SEALING)};
    if (!file || !io::write_all(file.get(), *input)) {
      return io::fail_with_errno("cannot store a task's stdin");
    }
    ::fcntl(file.get(), F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW);
    input_files_.emplace(input, std::move(file));
  }
  io::Fd copy{::fcntl(input_files_.at(input).get(), F_DUPFD_CLOEXEC, 0)};
  if (!copy) return io::fail_with_errno("cannot pass on a task's stdin");
  return copy;
}

Result<std::unique_ptr<TaskRunner::Shepherd>> TaskRunner::take_shepherd(std::uint64_t interpreter) {
  const auto newest_with = [&](std::uint64_t wanted) {
    return std::find_if(idle_.rbegin(), idle_.rend(),
                        [&](const auto& each) { return each->interpreter == wanted; });
  };
  auto found = newest_with(interpreter);
  if (found == idle_.rend()) found = newest_with(0);
  if (found == idle_.rend() && idle_.size() >= kInterpretersSpared) --found;
  std::unique_ptr<Shepherd> shepherd;
  if (found != idle_.rend()) {
    shepherd = std::move(*found);
    idle_.erase(std::next(found).base());
    return shepherd;
  }
  shepherd = std::make_unique<Shepherd>();
  std::tie(shepherd->socket, shepherd->orders) = TRY(keeper_.hire_shepherd());
  io::set_nonblocking(shepherd->socket);
  shepherd->watch.emplace(loop_, shepherd->socket, For::reading,
                          [this, self = shepherd.get()] { on_ready(*self); });
  return shepherd;
}

// A shepherd that cannot be written to is let go, and its end is then noticed in on_ready().
void TaskRunner::send(Shepherd& shepherd, std::span<const io::Fd> fds) {
  const ssize_t sent = io::send_with_fds(shepherd.socket, shepherd.unsent, fds);
  if (sent >= 0) {
    shepherd.unsent.erase(0, static_cast<std::size_t>(sent));
  } else if (errno != EAGAIN) {
    shepherd.unsent.clear();
    ::shutdown(shepherd.socket.get(), SHUT_WR);
  }
  shepherd.watch->want(shepherd.unsent.empty() ? For::reading : For::both);
}

void TaskRunner::stop(const Attempt& attempt) {
  if (const auto* shepherd = find_in(busy_, attempt)) {
    (*shepherd)->is_dismissed = true;
    ::shutdown((*shepherd)->socket.get(), SHUT_WR);
  }
}

void TaskRunner::order(const Attempt& attempt, ShepherdOrder order) {
  if (const auto* shepherd = find_in(busy_, attempt)) {
    (*shepherd)->is_dismissed = true;
    ::send((*shepherd)->orders.get(), &order, sizeof order, MSG_NOSIGNAL | MSG_DONTWAIT);
  }
}

void TaskRunner::resume_output(const Attempt& attempt) {
  const auto* shepherd = find_in(busy_, attempt);
  if (shepherd == nullptr) return;
  for (Pipe& pipe : (*shepherd)->pipes) {
    if (pipe.watch) pipe.watch->want(For::reading);
  }
}

void TaskRunner::on_ready(Shepherd& shepherd) {
  if (!shepherd.unsent.empty()) send(shepherd);
  std::array<char, 4096> buffer;
  const ssize_t size = ::read(shepherd.socket.get(), buffer.data(), buffer.size());
  if (size < 0 && errno == EAGAIN) return;

  pb::Outcome outcome;
  if (size > 0) {
    shepherd.received.append(buffer.data(), static_cast<std::size_t>(size));
    if (parse_frame(shepherd.received, outcome)) finish(shepherd, std::move(outcome));
  } else if (shepherd.attempt) {
    shepherd.is_dismissed = true;
    if (!shepherd.task_dir.empty()) {
      cleaner_.run([path = shepherd.task_dir] { return remove_tree(path); },
                   [](bool /*is_gone*/) {});
    }
    finish(shepherd, core::make_outcome(pb::Outcome::UNSUPERVISED));
  } else {
    std::erase_if(idle_, [&](const auto& each) { return each.get() == &shepherd; });
  }
}

// True if there may be more to read.
bool TaskRunner::read_output(const Attempt& attempt, Pipe& pipe) const {
  std::array<char, 65536> buffer;
  const ssize_t size = ::read(pipe.fd.get(), buffer.data(), buffer.size());
  if (size == 0) pipe.watch.reset();
  if (size <= 0) return false;
  const bool wants_more =
      listener_.on_output(attempt, pipe.kind, {buffer.data(), static_cast<std::size_t>(size)});
  if (!wants_more && pipe.watch) pipe.watch->want(For::nothing);
  return true;
}

void TaskRunner::finish(Shepherd& shepherd, pb::Outcome outcome) {
  end_sprint(shepherd);
  const Attempt attempt = std::exchange(shepherd.attempt, std::nullopt).value();
  for (Pipe& pipe : shepherd.pipes) {
    for (int reads = 0; reads < kMostReadsAfterExit && read_output(attempt, pipe);) ++reads;
  }
  log_that(attempt, "has ended");
  shepherd.pipes.clear();
  shepherd.received.clear();
  auto entry = busy_.extract(attempt);
  if (!shepherd.is_dismissed && outcome.kind() != pb::Outcome::NO_ROOM) {
    idle_.push_back(std::move(entry.mapped()));
  }
  listener_.on_exit(attempt, std::move(outcome));
}

}  // namespace towline::host
