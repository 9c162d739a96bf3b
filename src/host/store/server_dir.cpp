#include "host/store/server_dir.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "base/text.hpp"
#include "io/files.hpp"

namespace towline::host {
namespace {

Result<> remove_durably(const std::string& path) {
  if (::unlink(path.c_str()) == 0) return io::sync_directory_of(path);
  return errno == ENOENT ? Result<>{} : io::fail_with_errno("cannot remove {}", path);
}

}  // namespace

std::string RunDir::path_of(Mark mark) const {
  return path_ + (mark == Mark::stopped ? "/stopped" : "/background");
}

bool RunDir::has(Mark mark) const { return io::exists(path_of(mark)); }

Result<> RunDir::set(Mark mark, bool is_set) const {
  if (!is_set) return remove_durably(path_of(mark));
  if (has(mark)) return {};
  TRY(io::open_file(path_of(mark), O_WRONLY | O_CREAT));
  return io::sync_directory_of(path_of(mark));
}

// Only the link's last part counts, so the directory works when moved or mounted elsewhere.
std::optional<RunDir> ServerDir::current_run() const {
  std::array<char, PATH_MAX> target{};
  if (::readlink(current_link().c_str(), target.data(), target.size() - 1) <= 0) {
    return std::nullopt;
  }
  const RunDir run{fmt::format("{}/{}", path_, split(target.data(), '/').back())};
  return io::exists(run.path()) ? std::optional{run} : std::nullopt;
}

std::optional<RunDir> ServerDir::newest_run() const {
  for (std::uint32_t number = newest_number(); number > 0; --number) {
    if (!io::exists(numbered(number).path())) break;
    if (io::exists(numbered(number).access_file())) return numbered(number);  // It got started.
  }
  return std::nullopt;
}

Result<RunDir> ServerDir::make_run() const {
  RunDir run = numbered(newest_number() + 1);
  TRY(io::make_private_directory(run.path()));
  return run;
}

Result<> ServerDir::make_current(const RunDir& run) const {
  TRY(run.set(RunDir::Mark::stopped, false));
  const auto current = current_run();
  if (current && current->path() == run.path()) return {};
  return io::replace_symlink(current_link(), run.path());
}

Result<> ServerDir::end_run(const RunDir& run) const {
  TRY(remove_durably(current_link()));
  return run.set(RunDir::Mark::stopped, true);
}

std::uint32_t ServerDir::newest_number() const {
  std::uint32_t newest = 0;
  for (const std::string& name : io::names_in(path_)) {
    newest = std::max(newest, parse_uint(name).value_or(0));
  }
  return newest;
}

RunDir ServerDir::numbered(std::uint32_t number) const {
  return RunDir{fmt::format("{}/{:03}", path_, number)};
}

}  // namespace towline::host
