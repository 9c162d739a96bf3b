#include "host/machine.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <ctime>

#include "base/text.hpp"
#include "host/hardware/kernel_files.hpp"
#include "host/process/tree.hpp"
#include "io/system.hpp"

namespace towline::host {
namespace {

WallTime boot_time() {
  timespec uptime{};
  ::clock_gettime(CLOCK_BOOTTIME, &uptime);
  return io::now().wall - (uptime.tv_sec * 1s);
}

}  // namespace

const std::string& pid_space() {
  static const std::string space = []() -> std::string {
    const std::string boot = read_kernel_file("/proc/sys/kernel/random/boot_id");
    struct stat pid_namespace{};
    if (boot.empty() || ::stat("/proc/self/ns/pid", &pid_namespace) != 0) return "";
    return fmt::format("{}@{} {} {}", read_kernel_file("/etc/machine-id"), io::hostname(), boot,
                       pid_namespace.st_ino);
  }();
  return space;
}

bool is_proven_dead(const pb::WorkerConfig& worker, WallTime joined_at) {
  const auto ours = split(pid_space(), ' ');
  const auto theirs = split(worker.pid_space(), ' ');
  if (ours.size() != 3 || theirs.size() != 3 || ours[0] != theirs[0]) return false;
  // Cloned machines can share a name and an id, so another boot id alone proves nothing.
  if (ours[1] != theirs[1]) return !ours[0].starts_with('@') && joined_at < boot_time();
  return ours[2] == theirs[2] && !is_alive(static_cast<pid_t>(worker.pid())) &&
         !is_alive(static_cast<pid_t>(worker.keeper_pid()));
}

}  // namespace towline::host
