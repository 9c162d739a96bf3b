// Sockets in the abstract namespace, which leave no file behind.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <string_view>

#include "io/fd.hpp"

namespace towline::io {

struct LocalAddress {
  LocalAddress() = default;
  // "@name".
  explicit LocalAddress(std::string_view text)
      : size(static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) +
                                    text.copy(bytes.sun_path, sizeof bytes.sun_path))) {
    bytes.sun_path[0] = '\0';
  }

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&bytes); }

  sockaddr_un bytes{.sun_family = AF_UNIX};
  socklen_t size = sizeof bytes;
};

// An empty address lets the kernel choose one.
inline Result<Fd> bound_socket(LocalAddress address, int type) {
  Fd socket{::socket(AF_UNIX, type | SOCK_CLOEXEC, 0)};
  if (!socket || ::bind(socket.get(), address.get(), address.size) != 0) {
    return fail_with_errno("cannot make a local socket");
  }
  return socket;
}

}  // namespace towline::io
