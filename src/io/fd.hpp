// File descriptors, and errors from the system.
#pragma once

#include <cerrno>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/result.hpp"

namespace towline::io {

class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  Fd(const Fd&) = delete;
  Fd& operator=(const Fd&) = delete;
  ~Fd();

  [[nodiscard]] int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

std::string error_text(int error = errno);

// "<text>: <what errno says>".
template <class... Args>
std::unexpected<Error> fail_with_errno(fmt::format_string<Args...> text, Args&&... args) {
  const int error = errno;
  return fail("{}: {}", fmt::format(text, std::forward<Args>(args)...), error_text(error));
}

// All descriptors that we make are closed on exec.
struct FdPair {
  Fd ours;  // Of a pipe, the end that reads.
  Fd theirs;
};
Result<FdPair> make_pipe();
Result<FdPair> make_socket_pair(int type);
void set_nonblocking(const Fd& fd);

// Blocks as needed, even on a descriptor that somebody made non-blocking. False with errno set.
[[nodiscard]] bool write_all(int fd, std::string_view bytes);

// One sendmsg or recvmsg on a local socket, with descriptors. Both give what the call gave.
ssize_t send_with_fds(const Fd& socket, std::string_view bytes, std::span<const Fd> fds);
ssize_t receive_with_fds(const Fd& socket, std::span<char> buffer, std::vector<Fd>& fds);

}  // namespace towline::io
