#include "io/tcp.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "io/system.hpp"

namespace towline::io {
namespace {

constexpr int kSocketType = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;

sockaddr* as_sockaddr(auto& address) { return reinterpret_cast<sockaddr*>(&address); }

void enable(const Fd& socket, int level, int option) {
  const int on = 1;
  ::setsockopt(socket.get(), level, option, &on, sizeof on);
}

}  // namespace

Result<std::vector<Address>> resolve(const std::string& host, std::uint16_t port) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const std::string name = host == hostname() ? "127.0.0.1" : host;
  if (const int error = ::getaddrinfo(name.c_str(), std::to_string(port).c_str(), &hints, &found)) {
    return fail("cannot look up {}: {}", host, ::gai_strerror(error));
  }
  std::vector<Address> addresses;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    Address& address = addresses.emplace_back();
    address.size = each->ai_addrlen;
    std::memcpy(&address.bytes, each->ai_addr, each->ai_addrlen);
  }
  ::freeaddrinfo(found);
  std::ranges::stable_partition(
      addresses, [](const Address& each) { return each.bytes.ss_family == AF_INET; });
  return addresses;
}

Result<Listener> listen_on(std::uint16_t port, bool loopback_only) {
  Fd socket{::socket(AF_INET, kSocketType, 0)};
  if (!socket) return fail_with_errno("cannot make a socket");
  enable(socket, SOL_SOCKET, SO_REUSEADDR);
  enable(socket, IPPROTO_TCP, TCP_NODELAY);  // Accepted sockets inherit it.
  sockaddr_in address{AF_INET, htons(port), {htonl(loopback_only ? INADDR_LOOPBACK : INADDR_ANY)}};
  socklen_t size = sizeof address;
  if (::bind(socket.get(), as_sockaddr(address), size) != 0 || ::listen(socket.get(), 65535) != 0 ||
      ::getsockname(socket.get(), as_sockaddr(address), &size) != 0) {
    return fail_with_errno("cannot listen on port {}", port);
  }
  return Listener{std::move(socket), ntohs(address.sin_port)};
}

Fd accept_from(const Fd& listener) {
  return Fd{::accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
}

Fd start_connecting(const Address& address) {
  Fd socket{::socket(address.bytes.ss_family, kSocketType, 0)};
  if (!socket) return {};
  enable(socket, IPPROTO_TCP, TCP_NODELAY);
  Address peer = address;
  const bool started =
      ::connect(socket.get(), as_sockaddr(peer.bytes), peer.size) == 0 || errno == EINPROGRESS;
  return started ? std::move(socket) : Fd{};
}

std::string peer_name(const Fd& socket) {
  Address peer;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  ::getpeername(socket.get(), as_sockaddr(peer.bytes), &peer.size);
  ::getnameinfo(as_sockaddr(peer.bytes), peer.size, host.data(), host.size(), port.data(),
                port.size(), NI_NUMERICHOST | NI_NUMERICSERV);
  return fmt::format("{}:{}", host.data(), port.data());
}

int connection_error(const Fd& socket) {
  int error = 0;
  socklen_t size = sizeof error;
  ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  if (error != 0) return error;

  // Dial a free local port often enough, and one day the socket is given that port and meets
  // itself.
  Address local;
  Address peer;
  ::getsockname(socket.get(), as_sockaddr(local.bytes), &local.size);
  ::getpeername(socket.get(), as_sockaddr(peer.bytes), &peer.size);
  return std::memcmp(&local.bytes, &peer.bytes, local.size) == 0 ? ECONNREFUSED : 0;
}

bool names_this_machine(const std::string& host) {
  auto addresses = resolve(host, 0).value_or(std::vector<Address>{});
  return std::ranges::any_of(addresses, [](Address& address) {
    const Fd socket{::socket(address.bytes.ss_family, kSocketType, 0)};
    return socket && ::bind(socket.get(), as_sockaddr(address.bytes), address.size) == 0;
  });
}

bool is_listening(const std::string& host, std::uint16_t port) {
  const auto addresses = resolve(host, port);
  const Fd socket = addresses ? start_connecting(addresses->front()) : Fd{};
  pollfd connected{socket.get(), POLLOUT, 0};
  return socket && ::poll(&connected, 1, 2000) == 1 && connection_error(socket) == 0;
}

}  // namespace towline::io
