#include "host/process/mishap.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <optional>

#include "base/text.hpp"
#include "core/model/messages.hpp"
#include "core/model/placeholders.hpp"
#include "core/worker/launch.hpp"
#include "io/files.hpp"

namespace towline::host {
namespace {

using core::kCannotStart;
using core::kNotFound;

std::optional<std::string> find_program(std::string_view name, std::string_view cwd,
                                        std::span<char* const> environment) {
  std::string_view search = "/bin:/usr/bin";
  for (const char* variable : environment) {
    if (variable != nullptr && std::string_view{variable}.starts_with("PATH=")) {
      search = variable + 5;
    }
  }
  for (const std::string_view directory : split(name.contains('/') ? "." : search, ':')) {
    std::string path = core::join_path(core::join_path(cwd, directory), name);
    if (io::exists(path)) return path;
  }
  return std::nullopt;
}

// For a file that is there, though exec said that it is not.
std::string explain_missing_interpreter(const std::string& path) {
  std::array<char, 256> start{};
  const auto file = io::open_file(path, O_RDONLY | O_NONBLOCK);
  if (file) std::ignore = ::read(file->get(), start.data(), start.size() - 1);
  const std::string_view line = split(start.data(), '\n').front();
  if (!line.starts_with("#!")) return "it needs a loader that this machine lacks";
  if (line.ends_with('\r')) {
    return "its #! line ends in a carriage return, as on Windows; convert it with dos2unix";
  }
  return fmt::format("its interpreter is missing: {}", trim(line.substr(2)));
}

std::pair<int, std::string> explain_exec(const Mishap& mishap, std::string_view cwd,
                                         std::span<char* const> environment) {
  const std::string_view name = mishap.path;
  // A directory in PATH that cannot be searched turns "not found" into "permission denied".
  const bool may_be_missing =
      mishap.error == ENOENT || (mishap.error == EACCES && !name.contains('/'));
  const std::string plain =
      io::error_text(mishap.error) + (mishap.error == EACCES ? " (it may need chmod +x)" : "");
  if (!may_be_missing) return {kCannotStart, plain};
  if (const auto path = find_program(name, cwd, environment)) {
    return {kCannotStart, mishap.error == ENOENT ? explain_missing_interpreter(*path) : plain};
  }

  std::string why = io::error_text(ENOENT);
  if (name.contains(' ')) {
    why += " (no shell is involved; for one, use: sh -c '...')";
  } else if (!name.contains('/')) {
    why += io::exists(core::join_path(cwd, name)) ? fmt::format(" (did you mean ./{}?)", name)
                                                  : " (it is not in the task's PATH)";
  }
  return {kNotFound, why};
}

}  // namespace

pb::Outcome no_room(int error) {
  return core::make_outcome(pb::Outcome::NO_ROOM, 0,
                            fmt::format("cannot start a process: {}", io::error_text(error)));
}

pb::Outcome outcome_of_status(int status) {
  return WIFSIGNALED(status) ? core::make_outcome(pb::Outcome::SIGNALED, WTERMSIG(status))
                             : core::make_outcome(pb::Outcome::EXITED, WEXITSTATUS(status));
}

pb::Outcome explain(const Mishap& mishap, std::string_view cwd,
                    std::span<char* const> environment) {
  constexpr std::array kVerbs{"", "", "work in", "read its stdin from", "write to", "run"};
  const bool lacks_room =
      mishap.error == EAGAIN || mishap.error == EMFILE || mishap.error == ENFILE;
  if (lacks_room || mishap.step == Mishap::Step::fork) return no_room(mishap.error);
  const auto [status, why] = mishap.step == Mishap::Step::run
                                 ? explain_exec(mishap, cwd, environment)
                                 : std::pair{kCannotStart, io::error_text(mishap.error)};
  const std::string_view path = head(mishap.path, 1024);
  return core::not_started(
      {fmt::format("cannot {} '{}': {}", kVerbs.at(raw(mishap.step)), path, why)}, status);
}

}  // namespace towline::host
