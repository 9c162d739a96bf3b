// Keeps a second server away from a directory or a journal, and tells it who is there.
#pragma once

#include <cstdint>
#include <string>

#include "io/fd.hpp"

namespace towline::host {

// The lock ends with the process, however that ends. On file systems where locks hold only within
// one machine, or not at all, the holder named in the file is also asked whether it still listens.
class LockFile {
 public:
  // `what` names the thing guarded, for the error.
  static Result<LockFile> acquire(const std::string& path, const std::string& what);
  static bool is_held(const std::string& path);
  // Blocks, and names no holder: for taking turns.
  static Result<LockFile> wait_for(const std::string& path);

  void name_holder(const std::string& server_dir, std::uint16_t port) const;

 private:
  explicit LockFile(io::Fd fd) : fd_(std::move(fd)) {}

  io::Fd fd_;
};

}  // namespace towline::host
