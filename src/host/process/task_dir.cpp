#include "host/process/task_dir.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "base/text.hpp"
#include "io/files.hpp"

namespace towline::host {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kErrorBytes = 2048;

// Each directory that it makes is private, and none is synced: they are not to outlive the worker.
bool make_directories(const fs::path& path) {
  const auto make = [&] { return ::mkdir(path.c_str(), 0700) == 0 || errno == EEXIST; };
  return make() || (errno == ENOENT && path.has_relative_path() &&
                    make_directories(path.parent_path()) && make());
}

void unlock_directories(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_directory(fs::symlink_status(path, ignored))) return;
  fs::permissions(path, fs::perms::owner_all, fs::perm_options::add, ignored);
  for (const std::string& name : io::names_in(path)) unlock_directories(path / name);
}

}  // namespace

Result<> make_task_dir(const pb::Launch& launch) {
  if (!make_directories(launch.task_dir())) {
    return io::fail_with_errno("cannot make the task's directory {}", launch.task_dir());
  }
  for (const pb::Launch::File& file : launch.files()) {
    make_directories(fs::path{file.path()}.parent_path());
    if (!file.link_to().empty()) {
      if (::symlink(file.link_to().c_str(), file.path().c_str()) == 0) continue;
      return io::fail_with_errno("cannot make the link {}", file.path());
    }
    const io::Fd fd = TRY(io::open_file(file.path(), O_WRONLY | O_CREAT | O_TRUNC));
    if (!io::write_all(fd.get(), file.contents())) {
      return io::fail_with_errno("cannot write {}", file.path());
    }
  }
  return {};
}

std::string read_error_file(const std::string& path) {
  const auto file = io::open_file(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  if (!file) return "";
  std::array<char, kErrorBytes + 1> buffer;
  const ssize_t size = ::read(file->get(), buffer.data(), buffer.size());
  if (size <= 0) return "the task made an error file, but it is empty";
  const std::string_view text{buffer.data(), static_cast<std::size_t>(size)};
  if (text.size() <= kErrorBytes) return std::string{text};
  return fmt::format("{}\n[the message was truncated at {} bytes]", head(text, kErrorBytes),
                     kErrorBytes);
}

bool remove_tree(const std::string& path) {
  std::error_code error;
  fs::remove_all(path, error);
  if (!error) return true;
  unlock_directories(path);
  fs::remove_all(path, error);
  return !error;
}

void remove_trees_beginning(const std::string& prefix) {
  const fs::path directory = fs::path{prefix}.parent_path();
  const std::string start = fs::path{prefix}.filename();
  if (start.empty()) return;
  for (const std::string& name : io::names_in(directory)) {
    if (name.starts_with(start)) remove_tree(directory / name);
  }
}

}  // namespace towline::host
