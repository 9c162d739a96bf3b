#include "io/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "base/limits.hpp"

namespace towline::io {
namespace {

namespace fs = std::filesystem;

Result<> rename_durably(const std::string& from, const std::string& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) return fail_with_errno("cannot replace {}", to);
  return sync_directory_of(to);
}

Result<std::string> read_whole(const Fd& fd, const std::string& name, std::size_t most_bytes) {
  std::string contents;
  TRY(read_in_pieces(fd, name, [&](std::string_view piece) -> Result<> {
    contents += piece;
    if (contents.size() <= most_bytes) return {};
    return fail("{} is over the limit of {} MiB", name, most_bytes / limits::kMiB);
  }));
  return contents;
}

}  // namespace

Result<Fd> open_file(const std::string& path, int flags) {
  Fd fd{::open(path.c_str(), flags | O_CLOEXEC, 0600)};
  if (!fd) return fail_with_errno("cannot open {}", path);
  return fd;
}

Result<> read_in_pieces(const Fd& fd, const std::string& name,
                        const std::function<Result<>(std::string_view)>& consume) {
  std::array<char, 64 * limits::kKiB> buffer;
  while (true) {
    const ssize_t size = TEMP_FAILURE_RETRY(::read(fd.get(), buffer.data(), buffer.size()));
    if (size < 0) return fail_with_errno("cannot read {}", name);
    if (size == 0) return {};
    TRY(consume({buffer.data(), static_cast<std::size_t>(size)}));
  }
}

Result<std::string> read_file(const std::string& path, std::size_t most_bytes) {
  return read_whole(TRY(open_file(path, O_RDONLY)), path, most_bytes);
}

Result<std::string> read_input(const std::string& path, std::size_t most_bytes) {
  if (path != "-") return read_file(path, most_bytes);
  return read_whole(Fd{::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)}, "stdin", most_bytes);
}

Result<> replace_file(const std::string& path, std::string_view contents, mode_t mode) {
  const std::string draft = path + ".new";
  ::unlink(draft.c_str());
  const Fd fd = TRY(open_file(draft, O_WRONLY | O_CREAT | O_EXCL));
  if (!write_all(fd.get(), contents) || ::fchmod(fd.get(), mode) != 0 || ::fsync(fd.get()) != 0) {
    return fail_with_errno("cannot write {}", path);
  }
  return rename_durably(draft, path);
}

Result<> replace_symlink(const std::string& path, const std::string& target) {
  const std::string draft = path + ".new";
  ::unlink(draft.c_str());
  if (::symlink(target.c_str(), draft.c_str()) != 0) return fail_with_errno("cannot make {}", path);
  return rename_durably(draft, path);
}

void set_aside(const char* path, const char* aside, WallTime stale_before) {
  struct stat status{};
  if (::lstat(path, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0) return;
  const bool is_there = ::lstat(aside, &status) == 0;
  if (is_there &&
      from_unix_ns(status.st_ctim.tv_nsec) + status.st_ctim.tv_sec * 1s >= stale_before) {
    return;
  }
  std::ignore = ::rename(path, aside);
}

Result<> sync_directory_of(const std::string& path) {
  const std::string directory = fs::path{absolute(path)}.parent_path();
  const Fd fd = TRY(open_file(directory, O_RDONLY | O_DIRECTORY));
  // Some network file systems have no such call, and need none.
  if (::fsync(fd.get()) != 0 && errno != EINVAL) {
    return fail_with_errno("cannot sync {}", directory);
  }
  return {};
}

Result<> make_private_directory(const std::string& path) {
  std::error_code ignored;  // Any failure shows again below, with the path that the user knows.
  fs::create_directories(fs::path{path}.parent_path(), ignored);
  if (::mkdir(path.c_str(), 0700) == 0) return sync_directory_of(path);
  if (errno == EEXIST && fs::is_directory(path, ignored)) return {};
  return fail_with_errno("cannot make the directory {}", path);
}

std::vector<std::string> names_in(const std::string& directory) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry{directory, error}; !error && entry != fs::directory_iterator{};
       entry.increment(error)) {
    names.push_back(entry->path().filename());
  }
  return names;
}

Result<std::string> current_directory() {
  std::error_code error;
  std::string path = fs::current_path(error);
  if (error) return fail("the current directory is gone ({}); change to another", error.message());
  return path;
}

bool exists(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

std::string absolute(const std::string& path) {
  std::error_code error;
  std::string full = fs::absolute(path, error);
  while (full.size() > 1 && full.ends_with('/')) full.pop_back();
  return error ? path : full;
}

std::string resolved(const std::string& path) {
  std::error_code error;
  std::string full = fs::weakly_canonical(absolute(path), error);
  return error ? absolute(path) : full;
}

Result<Mapping> Mapping::of(const Fd& fd, std::size_t size, const std::string& name) {
  if (size == 0) return Mapping{{}};
  void* start = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fd.get(), 0);
  if (start == MAP_FAILED) return fail_with_errno("cannot read {}", name);
  return Mapping{{static_cast<const char*>(start), size}};
}

Mapping::~Mapping() {
  if (!bytes_.empty()) ::munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

}  // namespace towline::io
