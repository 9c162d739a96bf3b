#include "io/fd.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <system_error>

#include "base/check.hpp"

namespace towline::io {
namespace {

constexpr std::size_t kMostFdsPerMessage = 4;

struct Envelope {
  Envelope(char* data, std::size_t size) : payload{data, size} {}

  iovec payload;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMostFdsPerMessage * sizeof(int))> control{};
  msghdr header{.msg_iov = &payload,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

}  // namespace

Fd::~Fd() {
  const int error = errno;  // The caller may be about to report it.
  if (fd_ >= 0) ::close(fd_);
  errno = error;
}

std::string error_text(int error) { return std::generic_category().message(error); }

Result<FdPair> make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return fail_with_errno("cannot make a pipe");
  return FdPair{Fd{ends[0]}, Fd{ends[1]}};
}

Result<FdPair> make_socket_pair(int type) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return fail_with_errno("cannot make a local socket");
  }
  return FdPair{Fd{ends[0]}, Fd{ends[1]}};
}

void set_nonblocking(const Fd& fd) { ::fcntl(fd.get(), F_SETFL, O_NONBLOCK); }

bool write_all(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(fd, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno == EAGAIN) {
      pollfd room{fd, POLLOUT, 0};
      ::poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return false;
    }
  }
  return true;
}

ssize_t send_with_fds(const Fd& socket, std::string_view bytes, std::span<const Fd> fds) {
  TOWLINE_CHECK(fds.size() <= kMostFdsPerMessage);
  if (fds.empty()) return ::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);

  Envelope envelope{const_cast<char*>(bytes.data()), bytes.size()};
  cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
  *rights = {CMSG_LEN(fds.size() * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
  std::array<int, kMostFdsPerMessage> numbers{};
  std::ranges::transform(fds, numbers.begin(), &Fd::get);
  std::memcpy(CMSG_DATA(rights), numbers.data(), sizeof numbers);
  envelope.header.msg_controllen = CMSG_SPACE(fds.size() * sizeof(int));
  return ::sendmsg(socket.get(), &envelope.header, MSG_NOSIGNAL);
}

ssize_t receive_with_fds(const Fd& socket, std::span<char> buffer, std::vector<Fd>& fds) {
  Envelope envelope{buffer.data(), buffer.size()};
  const ssize_t size =
      TEMP_FAILURE_RETRY(::recvmsg(socket.get(), &envelope.header, MSG_CMSG_CLOEXEC));
  const cmsghdr* rights = size >= 0 ? CMSG_FIRSTHDR(&envelope.header) : nullptr;
  for (std::size_t at = 0; rights != nullptr && CMSG_LEN(at) < rights->cmsg_len;
       at += sizeof(int)) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(rights) + at, sizeof fd);
    fds.emplace_back(fd);
  }
  return size;
}

}  // namespace towline::io
