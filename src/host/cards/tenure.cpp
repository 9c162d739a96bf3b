#include "host/cards/tenure.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "base/text.hpp"
#include "core/model/lease.hpp"
#include "core/model/messages.hpp"
#include "core/worker/launch.hpp"
#include "host/cards/lease_door.hpp"
#include "host/process/mishap.hpp"
#include "host/process/spawn.hpp"
#include "host/process/tree.hpp"
#include "io/files.hpp"
#include "io/local_socket.hpp"
#include "io/system.hpp"

namespace towline::host {
namespace {

constexpr Duration kKillAgainAfter = 20ms;

// Points into `env`.
std::vector<char*> environment_with(std::string& env) {
  std::vector<char*> variables;
  std::vector<std::string_view> names;
  for (const std::string_view variable : split(env, '\0')) {
    if (variable.empty()) continue;
    variables.push_back(env.data() + (variable.data() - env.data()));
    names.push_back(variable.substr(0, variable.find('=') + 1));
  }
  for (char** own = environ; *own != nullptr; ++own) {
    const auto is_replaced = [&](auto name) { return std::string_view{*own}.starts_with(name); };
    if (std::ranges::none_of(names, is_replaced)) variables.push_back(*own);
  }
  variables.push_back(nullptr);
  return variables;
}

// Unlike a task, the command cannot wait for room.
pb::Outcome beyond_limits(const std::string& why) {
  return core::not_started({why + "; `ulimit -a` shows your limits"});
}

pb::Outcome explain_start(const char* program, int error, std::span<char* const> environment) {
  const pb::Outcome outcome = explain({Mishap::Step::run, program, error},
                                      io::current_directory().value_or("."), environment);
  return outcome.kind() == pb::Outcome::NO_ROOM ? beyond_limits(outcome.message()) : outcome;
}

// The closing of the other end is news too.
void signal_on_news(const io::Fd& socket, pid_t pid, int signal) {
  ::fcntl(socket.get(), F_SETOWN, pid);
  ::fcntl(socket.get(), F_SETSIG, signal);
  ::fcntl(socket.get(), F_SETFL, O_ASYNC);
}

// In case we are stopped then.
void continue_at(Instant when) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGCONT;
  const Duration left = std::max<Duration>(when - io::instant(), 1ns);
  const itimerspec once{.it_value = {left / 1s, (left % 1s).count()}};
  timer_t timer{};
  if (::timer_create(CLOCK_MONOTONIC, &event, &timer) == 0) {
    ::timer_settime(timer, 0, &once, nullptr);
  }
}

}  // namespace

pb::Outcome become_command(std::vector<std::string> command, std::string env) {
  const std::vector<char*> argv = c_strings(command);
  const std::vector<char*> envp = environment_with(env);
  ::execvpe(argv.front(), argv.data(), envp.data());
  return explain_start(argv.front(), errno, envp);
}

Result<std::optional<Tenure>> Tenure::take(const std::string& door, const Attempt& attempt,
                                           std::uint64_t secret) {
  Tenure tenure;
  tenure.worker_ = TRY(io::bound_socket(io::LocalAddress{""}, SOCK_SEQPACKET));
  io::LocalAddress address{door};
  if (::connect(tenure.worker_.get(), address.get(), address.size) != 0) {
    return io::fail_with_errno("cannot reach the worker, which must be in this network namespace");
  }
  pb::FromHolder claim;
  core::write_to(*claim.mutable_attempt(), attempt);
  claim.set_secret(secret);
  pb::ToHolder grant;
  if (!send_packet(tenure.worker_, claim) || !receive_packet(tenure.worker_, grant)) {
    return std::nullopt;
  }
  tenure.env_ = grant.env();
  // Ctrl-Z stops us along with the command. Word from the worker must still be acted on.
  signal_on_news(tenure.worker_, ::getpid(), SIGCONT);
  return tenure;
}

void Tenure::start(std::vector<std::string> command) {
  sigset_t ours;
  ::sigemptyset(&ours);
  for (const int signal : {SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2}) {
    struct sigaction current{};
    ::sigaction(signal, nullptr, &current);
    if (signal == SIGCHLD || current.sa_handler != SIG_IGN) ::sigaddset(&ours, signal);
  }
  std::signal(SIGCHLD, SIG_DFL);
  ::pthread_sigmask(SIG_BLOCK, &ours, &mask_before_);
  signals_ = io::Fd{::signalfd(-1, &ours, SFD_CLOEXEC | SFD_NONBLOCK)};
  if (command.empty()) return;

  if (const Result<> guarded = post_guards(); !guarded) {
    outcome_ = beyond_limits(guarded.error().message);
    return;
  }
  const std::vector<char*> argv = c_strings(command);
  const std::vector<char*> envp = environment_with(env_);
  volatile int error = 0;
  // NOLINTBEGIN(bugprone-unsafe-functions, clang-analyzer-*): the child must arm the tripwire.
  const pid_t pid = ::vfork();
  if (pid == 0) {
    // Not PDEATHSIG: a keeper needs the command alive, to find its children that have no variables.
    signal_on_news(tripwire_.ours, ::getpid(), SIGKILL);
    signal_on_news(tripwire_.theirs, ::getpid(), SIGKILL);
    ::sigprocmask(SIG_SETMASK, &mask_before_, nullptr);
    ::execvpe(argv.front(), argv.data(), envp.data());
    error = errno;
    ::_exit(127);
  }
  // NOLINTEND(bugprone-unsafe-functions, clang-analyzer-*)
  child_ = pid;
  if (pid > 0 && error == 0) {
    if (keeper_) keeper_->kill_tree_at_end(pid);
    return;
  }
  outcome_ = explain_start(argv.front(), pid < 0 ? errno : error, envp);
}

// Without either of them, something of the command could outlive us.
Result<> Tenure::post_guards() {
  tripwire_ = TRY(io::make_socket_pair(SOCK_STREAM));
  adopt_orphans();
  return start_keeper();
}

// If we are killed, however soon, it ends what the command has started, and only then does the
// worker see the lease end.
Result<> Tenure::start_keeper() {
  keeper_ = TRY(Keeper::start());
  spared_ = {keeper_->pid()};
  for (const std::string_view variable : split(env_, '\0')) {
    if (variable.starts_with(core::kHolderVariable)) keeper_->kill_at_end(variable);
  }
  keeper_->keep_open(worker_);
  keeper_->keep_open(tripwire_.ours);
  keeper_->keep_open(tripwire_.theirs);
  if (!outcome_) keeper_->kill_tree_at_end(child_);
  return {};
}

Tenure::End Tenure::wait(Deadline hold_until,
                         const std::function<void(const std::string&)>& on_drain) && {
  if (hold_until) continue_at(*hold_until);
  // What a command that ended by itself leaves running is not ours to end.
  for (reap(); !outcome_ || (end_.was_drained && signal_descendants(0, spared_) > 0); reap()) {
    std::array<pollfd, 2> events{{{signals_.get(), POLLIN, 0}, {worker_.get(), POLLIN, 0}}};
    ::poll(events.data(), events.size(), io::milliseconds_until(earliest({hold_until, kill_at_})));
    if (events[0].revents != 0) on_signal();
    if (events[1].revents != 0) hear_worker(on_drain);
    if (is_due(kill_at_, io::instant())) {
      signal_descendants(SIGKILL, spared_);
      kill_at_ = io::instant() + kKillAgainAfter;
    }
    const bool is_hold_over =
        is_due(hold_until, io::instant()) || end_.was_drained || end_.signal != 0;
    if (child_ == 0 && is_hold_over) outcome_.emplace();
  }
  for (const pid_t keeper : spared_) {
    ::kill(keeper, SIGKILL);
    ::waitpid(keeper, nullptr, 0);
  }
  on_signal();
  pb::FromHolder last;
  *last.mutable_outcome() = end_.outcome = *outcome_;
  send_packet(worker_, last);
  worker_ = {};
  ::pthread_sigmask(SIG_SETMASK, &mask_before_, nullptr);
  return end_;
}

// What comes from the terminal has reached the command already.
void Tenure::on_signal() {
  for (signalfd_siginfo info{}; ::read(signals_.get(), &info, sizeof info) > 0;) {
    const auto signal = static_cast<int>(info.ssi_signo);
    if (signal == SIGCHLD) continue;
    if (signal == SIGINT || signal == SIGTERM || signal == SIGHUP) end_.signal = signal;
    if (child_ > 0 && !outcome_ && (info.ssi_code != SI_KERNEL || signal == SIGHUP)) {
      ::kill(child_, signal);
    }
  }
}

void Tenure::hear_worker(const std::function<void(const std::string&)>& on_drain) {
  pb::ToHolder message;
  if (!receive_packet(worker_, message)) {
    worker_ = {};
    message.set_why("its worker has gone");
    kill_at_ = earliest({kill_at_, io::instant() + core::kStopGrace});
  }
  if (message.order() == pb::ToHolder::KILL) kill_at_ = io::instant();
  if (std::exchange(end_.was_drained, true)) return;
  end_.signal = 0;  // The command has outlived it.
  terminate_descendants(spared_);
  // In the background, the terminal could stop us for writing to it.
  const auto before = std::signal(SIGTTOU, SIG_IGN);
  on_drain(message.why());
  std::signal(SIGTTOU, before);
}

void Tenure::reap() {
  int status = 0;
  pid_t pid = 0;
  while ((pid = ::waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
    // Only a keeper that was killed is replaced. One that fails by itself would do so for ever.
    if (spared_.erase(pid) > 0 && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) {
      std::ignore = start_keeper();  // The tripwire remains.
    }
    if (pid != child_ || outcome_) continue;
    outcome_ = outcome_of_status(status);
    if (keeper_) keeper_->kill_tree_at_end(0);  // The id may soon be another's.
  }
}

}  // namespace towline::host
