#include "host/process/keeper.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <future>
#include <set>
#include <thread>

#include "base/bytes.hpp"
#include "host/process/detached.hpp"
#include "host/process/shepherd.hpp"
#include "host/process/task_dir.hpp"
#include "host/process/tree.hpp"
#include "io/system.hpp"

namespace towline::host {
namespace {

enum class Order : std::uint8_t {
  hire_shepherd,
  kill_me_at,
  bequeath,
  remove_at_end,
  keep_open,
  kill_at_end,
  kill_tree_at_end
};

constexpr Duration kSweepInterval = 20ms;

std::string order_of(Order kind, std::string_view argument = {}) {
  std::string order;
  put(order, kind);
  return order += argument;
}

class Watchman {
 public:
  Watchman() : worker_(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)) {
    ::dup2(STDOUT_FILENO, STDIN_FILENO);  // All three are now /dev/null, for tasks to inherit.
    adopt_orphans();
    // Whoever signals everything at once, as Slurm does, must not end the clean-up crew first.
    sigset_t signals;
    ::sigfillset(&signals);
    ::sigprocmask(SIG_SETMASK, &signals, nullptr);
    ::sigemptyset(&signals);
    ::sigaddset(&signals, SIGCHLD);
    child_exits_ = io::Fd{::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)};
  }

  void run(const std::function<void(std::string_view)>& execute_will) {
    while (true) {
      std::array<pollfd, 2> events{{{worker_.get(), POLLIN, 0}, {child_exits_.get(), POLLIN, 0}}};
      ::poll(events.data(), events.size(),
             io::milliseconds_until(earliest({kill_worker_at_, sweep_at_})));
      if (events[1].revents != 0 || is_due(sweep_at_, io::instant())) reap();
      if (events[0].revents != 0) {
        if (!take_order()) break;
      } else if (is_due(kill_worker_at_, io::instant())) {
        if (::getppid() == worker_pid_) ::kill(worker_pid_, SIGKILL);
        kill_worker_at_.reset();
      }
    }
    do {
      signal_descendants(SIGKILL);
    } while (!wait_until_childless(io::instant() + kSweepInterval));
    if (root_ > 0) kill_tree(root_);
    while (!mark_.empty() && kill_marked(mark_)) std::this_thread::sleep_for(kSweepInterval);
    // Side by side, since the one may wait for a hung mount and the other for the server.
    const std::future<void> removal = std::async(remove_trees_beginning, litter_);
    execute_will(will_);
    removal.wait();
  }

 private:
  bool take_order() {
    std::array<char, 16384> buffer;
    std::vector<io::Fd> fds;
    const ssize_t size = io::receive_with_fds(worker_, buffer, fds);
    std::string_view rest{buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))};
    Order kind{};
    if (!take(rest, kind)) return false;

    Instant deadline;
    if (kind == Order::hire_shepherd && !fds.empty()) hire(fds);
    if (kind == Order::kill_me_at && take(rest, deadline)) kill_worker_at_ = deadline;
    if (kind == Order::bequeath) will_ = rest;
    if (kind == Order::remove_at_end) litter_ = rest;
    if (kind == Order::keep_open && !fds.empty()) kept_open_.push_back(std::move(fds.front()));
    if (kind == Order::kill_at_end) mark_ = rest;
    if (pid_t root = 0; kind == Order::kill_tree_at_end && take(rest, root)) root_ = root;
    return true;
  }

  void hire(const std::vector<io::Fd>& sockets) {
    const io::Fd& socket = sockets.front();
    if (sockets.size() < 2) return decline(socket, EMFILE);
    const pid_t pid = ::fork();
    if (pid == 0) {
      worker_ = {};
      child_exits_ = {};
      run_shepherd(socket, sockets.back());
    }
    if (pid < 0) return decline(socket, errno);
    shepherds_.insert(pid);
  }

  // Whatever else is ours was a task of a shepherd that somebody killed.
  void reap() {
    signalfd_siginfo ignored{};
    std::ignore = ::read(child_exits_.get(), &ignored, sizeof ignored);
    bool may_have_strays = sweep_at_.has_value();
    int status = 0;
    for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG | __WALL)) > 0;) {
      may_have_strays |= shepherds_.erase(pid) == 0 || status != 0;
    }
    const bool found_strays = may_have_strays && signal_descendants(SIGKILL, shepherds_) > 0;
    sweep_at_ = found_strays ? io::instant() + kSweepInterval : Deadline{};
  }

  pid_t worker_pid_ = ::getppid();
  io::Fd worker_;
  io::Fd child_exits_;
  std::set<pid_t> shepherds_;
  Deadline kill_worker_at_;
  Deadline sweep_at_;
  std::string will_;
  std::string litter_;
  std::string mark_;
  pid_t root_ = 0;
  std::vector<io::Fd> kept_open_;
};

}  // namespace

Result<Keeper> Keeper::start() {
  io::FdPair ends = TRY(io::make_socket_pair(SOCK_SEQPACKET));
  const pid_t pid = TRY(spawn_self({std::string{kKeeperName}}, {.in = ends.theirs.get()}));
  return Keeper{pid, std::move(ends.ours)};
}

Result<std::pair<io::Fd, io::Fd>> Keeper::hire_shepherd() {
  io::FdPair tasks = TRY(io::make_socket_pair(SOCK_STREAM));
  io::FdPair orders = TRY(io::make_socket_pair(SOCK_SEQPACKET));
  const std::array theirs{std::move(tasks.theirs), std::move(orders.theirs)};
  if (io::send_with_fds(socket_, order_of(Order::hire_shepherd), theirs) < 0) {
    return io::fail_with_errno("cannot reach the worker's keeper");
  }
  return std::pair{std::move(tasks.ours), std::move(orders.ours)};
}

void Keeper::kill_me_at(Instant deadline) {
  std::string order = order_of(Order::kill_me_at);
  put(order, deadline);
  io::send_with_fds(socket_, order, {});
}

void Keeper::bequeath(std::string_view will) {
  io::send_with_fds(socket_, order_of(Order::bequeath, will), {});
}

void Keeper::remove_at_end(std::string_view prefix) {
  io::send_with_fds(socket_, order_of(Order::remove_at_end, prefix), {});
}

void Keeper::keep_open(const io::Fd& file) {
  if (file) io::send_with_fds(socket_, order_of(Order::keep_open), {&file, 1});
}

void Keeper::kill_at_end(std::string_view variable) {
  io::send_with_fds(socket_, order_of(Order::kill_at_end, variable), {});
}

void Keeper::kill_tree_at_end(pid_t root) {
  std::string order = order_of(Order::kill_tree_at_end);
  put(order, root);
  io::send_with_fds(socket_, order, {});
}

void Keeper::dismiss() {
  bequeath("");
  ::shutdown(socket_.get(), SHUT_WR);
  pollfd exit{socket_.get(), POLLIN, 0};
  if (::poll(&exit, 1, 1000) == 1) ::waitpid(pid_, nullptr, 0);
}

void run_keeper(const std::function<void(std::string_view)>& execute_will) {
  Watchman{}.run(execute_will);
}

}  // namespace towline::host
