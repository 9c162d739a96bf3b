// Whole files and paths. Any of these can block, so none belongs on an event loop.
#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.hpp"
#include "io/fd.hpp"

namespace towline::io {

// New files are private to their owner.
Result<Fd> open_file(const std::string& path, int flags);

// Reads to the end, so pipes work too.
Result<> read_in_pieces(const Fd& fd, const std::string& name,
                        const std::function<Result<>(std::string_view)>& consume);
Result<std::string> read_file(const std::string& path, std::size_t most_bytes);
// Like read_file, but "-" is stdin.
Result<std::string> read_input(const std::string& path, std::size_t most_bytes);

// Readers see the old contents or the new, also after a crash.
Result<> replace_file(const std::string& path, std::string_view contents, mode_t mode);
Result<> replace_symlink(const std::string& path, const std::string& target);
// Renames a regular file that has contents, unless `aside` is there and not stale. It allocates
// nothing.
void set_aside(const char* path, const char* aside, WallTime stale_before = WallTime::max());
Result<> sync_directory_of(const std::string& path);

// The last directory is private to its owner, if it is new.
Result<> make_private_directory(const std::string& path);
std::vector<std::string> names_in(const std::string& directory);

Result<std::string> current_directory();
bool exists(const std::string& path);
std::string absolute(const std::string& path);
// Absolute and without symbolic links, as far as the path exists.
std::string resolved(const std::string& path);

// The first bytes of a file, which must not shrink below them meanwhile.
class Mapping {
 public:
  static Result<Mapping> of(const Fd& fd, std::size_t size, const std::string& name);
  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  Mapping& operator=(Mapping&&) = delete;
  ~Mapping();

  [[nodiscard]] std::string_view bytes() const { return bytes_; }

 private:
  explicit Mapping(std::string_view bytes) : bytes_(bytes) {}

  std::string_view bytes_;
};

}  // namespace towline::io
