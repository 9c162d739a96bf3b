#include "app/exec/session.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "app/exec/station.hpp"
#include "core/model/lease.hpp"
#include "io/system.hpp"

namespace towline::app {
namespace {

using For = io::Watch::For;

constexpr std::array kEndingSignals{SIGTERM, SIGKILL};

}  // namespace

void Session::Pipe::open(io::EventLoop& loop, io::Fd descriptor) {
  fd = std::move(descriptor);
  watch.emplace(loop, fd, For::nothing, [] {});
}

void Session::Pipe::close() {
  watch.reset();
  fd = {};
}

void Session::Pipe::want(For interest) {
  if (watch) watch->want(interest);
}

// Not at once: when a task is stopped its callers die first, and its commands are owed their grace.
void Session::on_link_ended(Instant now) {
  is_linked_ = false;
  in_.close();
  if (pid_ != 0) signal_at_ = now + core::kStopGrace;
}

void Session::step(Instant now, const Start& start) {
  if (is_linked_) take_messages(now, start);
  if (pid_ == 0) return;
  read_output(out_);
  read_output(err_);
  if (is_due(signal_at_, now)) {
    ::kill(-pid_, kEndingSignals.at(signals_sent_++));
    signal_at_ = signals_sent_ < kEndingSignals.size() ? now + core::kStopGrace : Deadline{};
  }
  // As with ssh, what the command left in the background counts while it holds the output open.
  const bool is_done = (!out_.fd && !err_.fd) || signals_sent_ == kEndingSignals.size();
  if (const auto status = is_done ? host::peek_status(pid_) : std::nullopt) finish(*status);
}

// Input that the command does not read stays in the link, whose window then stops the caller.
void Session::take_messages(Instant now, const Start& start) {
  while (write_input()) {
    const auto bytes = endpoint_.receive(now, link_);
    pb::ToAgent message;
    if (!bytes || !message.ParseFromString(*bytes)) return;
    if (message.has_command() && !std::exchange(has_begun_, true)) {
      begin(start(std::move(*message.mutable_command())));
    } else if (message.has_input()) {
      unwritten_ = std::move(*message.mutable_input());
      if (unwritten_.empty()) in_.close();
    }
  }
}

void Session::begin(Result<host::StartedCommand> started) {
  if (!started) {
    pb::FromAgent message;
    message.set_err(fmt::format("towline: on {}: {}\n", io::hostname(), started.error().message));
    endpoint_.send(link_, message.SerializeAsString());
    return finish(core::kExecFailed);
  }
  pid_ = started->pid;
  in_.open(loop_, std::move(started->in));
  out_.open(loop_, std::move(started->out));
  err_.open(loop_, std::move(started->err));
}

// True if more can be taken. After the command's end all is, since the link's close is behind it.
bool Session::write_input() {
  if (pid_ == 0) unwritten_.clear();
  while (in_.fd && !unwritten_.empty()) {
    const ssize_t size = ::write(in_.fd.get(), unwritten_.data(), unwritten_.size());
    if (size < 0 && errno != EAGAIN) in_.close();
    if (size < 0) break;
    unwritten_.erase(0, static_cast<std::size_t>(size));
  }
  in_.want(unwritten_.empty() ? For::nothing : For::writing);
  return unwritten_.empty();
}

void Session::read_output(Pipe& pipe) {
  const bool has_room = endpoint_.backlog(link_, link::Channel::ordinary) < kMostExecBacklog;
  pipe.want(has_room ? For::reading : For::nothing);
  if (!pipe.fd || !has_room) return;
  std::array<char, kExecReadBytes> buffer;
  const ssize_t size = ::read(pipe.fd.get(), buffer.data(), buffer.size());
  if (size == 0) pipe.close();
  if (size <= 0) return;
  pb::FromAgent message;
  (&pipe == &out_ ? message.mutable_out() : message.mutable_err())
      ->assign(buffer.data(), static_cast<std::size_t>(size));
  endpoint_.send(link_, message.SerializeAsString());
}

void Session::finish(int status) {
  if (pid_ != 0) ::waitpid(std::exchange(pid_, 0), nullptr, 0);
  in_.close();
  signal_at_.reset();
  pb::FromAgent message;
  message.set_status(status);
  endpoint_.send(link_, message.SerializeAsString());
}

}  // namespace towline::app
