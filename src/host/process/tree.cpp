#include "host/process/tree.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <csignal>
#include <map>
#include <optional>
#include <thread>
#include <vector>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "io/files.hpp"
#include "io/system.hpp"

namespace towline::host {
namespace {

struct Status {
  char state = 0;
  pid_t parent = 0;
  std::optional<std::uint64_t> environment_bytes;  // None in the middle of an exec.
};

std::optional<Status> status_of(std::string_view pid) {
  const auto stat = io::read_file(fmt::format("/proc/{}/stat", pid), limits::kMiB);
  if (!stat) return std::nullopt;
  // "pid (name) state parent ...", where the name may contain anything.
  const auto fields = split(std::string_view{*stat}.substr(stat->rfind(')') + 1), ' ');
  if (fields.size() < 3 || fields[1].empty()) return std::nullopt;
  // As proc(5) numbers them.
  enum Field : std::uint8_t { kParent = 4, kSize = 23, kCode = 26, kEnvStart = 50, kEnvEnd = 51 };
  const auto number = [&](Field field) {
    return field - 2U < fields.size() ? number_after("", fields[field - 2U]) : 0;
  };
  Status status{fields[1].front(), static_cast<pid_t>(number(kParent))};
  if (number(kSize) == 0 || number(kCode) != 0) {
    status.environment_bytes = number(kEnvEnd) - number(kEnvStart);
  }
  return status;
}

class Family {
 public:
  // Most kernels list a process's children. On the others, every process is asked for its parent.
  Family() : is_listed_(io::exists("/proc/thread-self/children")) {
    if (is_listed_) return;
    for (const std::string& name : io::names_in("/proc")) {
      const auto pid = parse_uint(name);
      const auto status = pid ? status_of(name) : std::nullopt;
      if (pid && status) by_parent_[status->parent].push_back(static_cast<pid_t>(*pid));
    }
  }

  std::vector<pid_t> children_of(pid_t parent) {
    if (!is_listed_) return by_parent_[parent];
    std::vector<pid_t> children;
    for (const std::string& thread : io::names_in(fmt::format("/proc/{}/task", parent))) {
      const std::string path = fmt::format("/proc/{}/task/{}/children", parent, thread);
      const std::string list = io::read_file(path, 64 * limits::kMiB).value_or("");
      for (const std::string_view child : split(list, ' ')) {
        if (const auto pid = parse_uint(child)) children.push_back(static_cast<pid_t>(*pid));
      }
    }
    return children;
  }

 private:
  bool is_listed_;
  std::map<pid_t, std::vector<pid_t>> by_parent_;
};

// The roots first. All are found before any is signalled, or a parent could die and hide its
// children meanwhile.
std::vector<pid_t> with_descendants(std::vector<pid_t> found, std::set<pid_t> spared) {
  Family family;
  spared.insert(found.begin(), found.end());
  for (std::size_t next = 0; next < found.size(); ++next) {
    for (const pid_t child : family.children_of(found[next])) {
      if (spared.insert(child).second) found.push_back(child);
    }
  }
  return found;
}

// Looks until none is new, since one may start another just before it stops.
std::vector<pid_t> stop_descendants_of(pid_t root, const std::set<pid_t>& spared) {
  constexpr std::size_t kMostSweeps = 10;
  std::vector<pid_t> found{root};
  for (std::size_t known = 0, sweep = 0; known < found.size() && sweep < kMostSweeps; ++sweep) {
    known = found.size();
    found = with_descendants(std::move(found), spared);
    for (const pid_t pid : std::span{found}.subspan(known)) ::kill(pid, SIGSTOP);
  }
  found.erase(found.begin());
  return found;
}

}  // namespace

void adopt_orphans() { ::prctl(PR_SET_CHILD_SUBREAPER, 1); }

std::size_t signal_descendants(int signal, const std::set<pid_t>& spared) {
  const std::vector<pid_t> found = with_descendants({::getpid()}, spared);
  for (const pid_t pid : std::span{found}.subspan(1)) ::kill(pid, signal);
  return found.size() - 1;
}

std::vector<pid_t> descendants() {
  std::vector<pid_t> found = with_descendants({::getpid()}, {});
  found.erase(found.begin());
  return found;
}

std::uint64_t number_after(std::string_view label, std::string_view lines, int base) {
  const std::size_t at = lines.find(label);
  if (at == std::string_view::npos) return 0;
  const std::string_view rest = trim(lines.substr(at + label.size()));
  std::uint64_t number = 0;
  std::from_chars(rest.data(), rest.data() + rest.size(), number, base);
  return number;
}

bool signal_listeners(int signal) {
  const std::vector<pid_t> all = descendants();
  std::vector<pid_t> listeners = all;
  // Every shell has a handler for the one, and the other is meant for all that were stopped.
  if (signal != SIGINT && signal != SIGCONT) {
    std::erase_if(listeners, [&](pid_t pid) {
      const auto status = io::read_file(fmt::format("/proc/{}/status", pid), limits::kMiB);
      const std::uint64_t caught = number_after("\nSigCgt:", status.value_or(""), 16);
      return ((caught >> static_cast<unsigned>(signal - 1)) & 1U) == 0;
    });
  }
  for (const pid_t pid : listeners.empty() ? all : listeners) ::kill(pid, signal);
  return !all.empty();
}

bool terminate_descendants(const std::set<pid_t>& spared, int signal) {
  const std::vector<pid_t> stopped = stop_descendants_of(::getpid(), spared);
  const bool has_any = signal_descendants(signal, spared) > 0;
  for (const pid_t pid : stopped) ::kill(pid, SIGCONT);
  return has_any;
}

// During an exec, the file has nothing, or breaks off.
std::string environment_of(pid_t pid) {
  constexpr Duration kLongestExec = 1s;
  // Some sandboxes give no addresses.
  static const bool can_tell = status_of("self").value_or(Status{}).environment_bytes.has_value();
  const std::string name = std::to_string(pid);
  for (const Instant deadline = io::instant() + kLongestExec;; std::this_thread::sleep_for(1ms)) {
    auto variables = io::read_file(fmt::format("/proc/{}/environ", name), limits::kCommandBytes);
    const auto status = variables && can_tell ? status_of(name) : std::nullopt;
    if (!status || status->environment_bytes == variables->size() || io::instant() >= deadline) {
      return std::move(variables).value_or("");
    }
  }
}

void kill_tree(pid_t root) {
  ::kill(root, SIGSTOP);
  const std::vector<pid_t> stopped = stop_descendants_of(root, {});
  ::kill(root, SIGKILL);
  for (const pid_t pid : stopped) ::kill(pid, SIGKILL);
}

bool kill_marked(std::string_view variable) {
  constexpr std::size_t kMostListings = 100;
  std::set<pid_t> seen{::getpid()};
  bool has_any = false;
  // A process can start another and be gone before we get to it, so we look until none is new.
  for (std::size_t known = 0, listing = 0; known < seen.size() && listing < kMostListings;
       ++listing) {
    known = seen.size();
    for (const std::string& name : io::names_in("/proc")) {
      const auto pid = static_cast<pid_t>(parse_uint(name).value_or(0));
      if (pid == 0 || !seen.insert(pid).second) continue;
      const std::string variables = environment_of(pid);
      if (std::ranges::count(split(variables, '\0'), variable) == 0) continue;
      kill_tree(pid);
      has_any = true;
    }
  }
  return has_any;
}

bool wait_until_childless(Instant deadline) {
  sigset_t child_exits;
  ::sigemptyset(&child_exits);
  ::sigaddset(&child_exits, SIGCHLD);
  while (true) {
    const pid_t reaped = ::waitpid(-1, nullptr, WNOHANG | __WALL);
    if (reaped < 0) return true;
    if (reaped > 0) continue;
    const Duration left = deadline - io::instant();
    if (left <= 0s) return false;
    const timespec timeout{left / 1s, (left % 1s).count()};
    ::sigtimedwait(&child_exits, nullptr, &timeout);
  }
}

pid_t parent_of(pid_t pid) { return status_of(std::to_string(pid)).value_or(Status{}).parent; }

bool is_alive(pid_t pid) {
  if (::kill(pid, 0) != 0 && errno == ESRCH) return false;
  const auto status = status_of(std::to_string(pid));
  return !status || status->state != 'Z';
}

}  // namespace towline::host
