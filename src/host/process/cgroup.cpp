#include "host/process/cgroup.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "host/process/tree.hpp"
#include "io/files.hpp"
#include "io/system.hpp"

namespace towline::host {
namespace {

constexpr std::string_view kTaskCgroup = "towline-task-";

bool set_knob(const std::string& cgroup, std::string_view knob, std::string_view value) {
  const auto file = io::open_file(fmt::format("{}/{}", cgroup, knob), O_WRONLY);
  return file && io::write_all(file->get(), value);
}

std::string read_knob(const std::string& cgroup, std::string_view knob) {
  return io::read_file(fmt::format("{}/{}", cgroup, knob), limits::kMiB).value_or("");
}

// Ours, if systemd has marked it as ours to divide and no other process is in it.
std::string delegated_cgroup() {
  const std::string lines = read_knob("/proc/self", "cgroup");
  if (!lines.starts_with("0::")) return "";
  std::string path = "/sys/fs/cgroup" + std::string{trim(std::string_view{lines}.substr(3))};
  const auto is_marked = [&](const char* name) {
    return ::getxattr(path.c_str(), name, nullptr, 0) > 0;
  };
  const bool is_alone = trim(read_knob(path, "cgroup.procs")) == std::to_string(::getpid());
  return is_alone && (is_marked("user.delegate") || is_marked("trusted.delegate")) ? path : "";
}

// In version 2, a cgroup that shares out memory can have no processes of its own.
bool share_out_memory(const std::string& cgroup) {
  if (io::exists(cgroup + "/memory.limit_in_bytes")) return ::access(cgroup.c_str(), W_OK) == 0;
  if (!read_knob(cgroup, "cgroup.controllers").contains("memory")) return false;
  if (set_knob(cgroup, "cgroup.subtree_control", "+memory")) return true;
  const std::string own = cgroup + "/towline-worker";
  ::mkdir(own.c_str(), 0755);
  return set_knob(own, "cgroup.procs", "0") &&
         set_knob(cgroup, "cgroup.subtree_control", "+memory");
}

}  // namespace

Result<std::string> claim_cgroup() {
  const std::string named = io::environment_variable("TOWLINE_CGROUP").value_or("");
  const std::string cgroup = named.empty() ? delegated_cgroup() : io::absolute(named);
  if (cgroup.empty() || !share_out_memory(cgroup)) {
    if (named.empty()) return "";
    return fail(
        "TOWLINE_CGROUP is {}, which is no memory cgroup that this user may divide; unset it, "
        "and --mem is enforced by watching",
        named);
  }
  // A worker that was killed leaves its tasks' cgroups behind, empty.
  for (const std::string& name : io::names_in(cgroup)) {
    const auto owner =
        name.starts_with(kTaskCgroup) ? parse_uint(name.substr(kTaskCgroup.size())) : std::nullopt;
    if (owner && !is_alive(static_cast<pid_t>(*owner))) {
      ::rmdir(fmt::format("{}/{}", cgroup, name).c_str());
    }
  }
  return fmt::format("{}/{}", cgroup, kTaskCgroup);
}

TaskCgroup::TaskCgroup(const std::string& prefix, std::uint64_t limit) {
  const std::string path = prefix + std::to_string(::getpid());
  if (prefix.empty() || ::mkdir(path.c_str(), 0755) != 0) return;
  path_ = path;
  const std::string bytes = std::to_string(limit);
  if (set_knob(path, "memory.max", bytes)) {
    set_knob(path, "memory.swap.max", "0");
  } else if (set_knob(path, "memory.limit_in_bytes", bytes)) {
    set_knob(path, "memory.memsw.limit_in_bytes", bytes);
  } else {
    return;
  }
  if (auto door = io::open_file(path + "/cgroup.procs", O_WRONLY)) door_ = *std::move(door);
}

TaskCgroup::~TaskCgroup() {
  if (!path_.empty()) ::rmdir(path_.c_str());
}

bool TaskCgroup::has_overflowed() const {
  return door_ && number_after("\noom_kill ", read_knob(path_, "memory.events") +
                                                  read_knob(path_, "memory.oom_control")) > 0;
}

}  // namespace towline::host
