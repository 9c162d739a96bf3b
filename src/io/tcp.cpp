#include "io/tcp.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <algorithm>
#include <cstring>

#include "io/address.hpp"
#include "io/system.hpp"

namespace towline::io {
namespace {

// What waits in the kernel cannot be overtaken by an urgent message.
constexpr int kMostUnsentBytes = 256 * 1024;

void set_option(const Fd& socket, int level, int option, int value) {
  ::setsockopt(socket.get(), level, option, &value, sizeof value);
}

// Accepted sockets inherit the options.
Fd make_socket(const Ip& like) {
  Fd socket{
      ::socket(like.is_v6 ? AF_INET6 : AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
  if (!socket) return {};
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, kMostUnsentBytes);
  return socket;
}

bool bind_to(const Fd& socket, const Ip& ip, std::uint16_t port) {
  SocketAddress address{ip, port};
  return ::bind(socket.get(), address.get(), address.size) == 0;
}

bool connect_to(const Fd& socket, const Ip& ip, std::uint16_t port) {
  SocketAddress address{ip, port};
  return ::connect(socket.get(), address.get(), address.size) == 0 || errno == EINPROGRESS;
}

SocketAddress ask(decltype(::getsockname) question, const Fd& socket) {
  SocketAddress address;
  question(socket.get(), address.get(), &address.size);
  return address;
}

}  // namespace

Result<std::vector<Ip>> resolve(const std::string& host) {
  if (host == hostname()) return std::vector{kLoopback};
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = ::getaddrinfo(host.c_str(), nullptr, &hints, &found)) {
    return fail("cannot look up {}: {}", host, ::gai_strerror(error));
  }
  std::vector<Ip> addresses;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    const auto ip = ip_of(each->ai_addr);
    if (ip && std::ranges::count(addresses, *ip) == 0) addresses.push_back(*ip);
  }
  ::freeaddrinfo(found);
  std::ranges::stable_partition(addresses, [](const Ip& each) { return !each.is_v6; });
  return addresses;
}

Result<Listener> listen_on(std::uint16_t port, bool loopback_only) {
  if (loopback_only) return listen_at(kLoopback, port);
  const bool has_ipv6 = static_cast<bool>(make_socket({.is_v6 = true}));
  return listen_at({.is_v6 = has_ipv6}, port);
}

Result<Listener> listen_at(const Ip& ip, std::uint16_t port) {
  Fd socket = make_socket(ip);
  if (!socket) return fail_with_errno("cannot make a socket");
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  if (ip.is_v6) set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 0);
  if (!bind_to(socket, ip, port) || ::listen(socket.get(), 65535) != 0) {
    return fail_with_errno("cannot listen on port {}", port);
  }
  // Both families keep the port in the same place.
  SocketAddress bound = ask(::getsockname, socket);
  return Listener{std::move(socket), ntohs(reinterpret_cast<sockaddr_in*>(bound.get())->sin_port)};
}

Fd accept_from(const Fd& listener) {
  return Fd{::accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC)};
}

Fd start_connecting(const Ip& remote, std::uint16_t port, const std::optional<Ip>& local) {
  Fd socket = make_socket(remote);
  if (!socket) return {};
  // Or else each connection would take a port for itself alone.
  if (local) set_option(socket, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
  if (local && !bind_to(socket, *local, 0)) return {};
  return connect_to(socket, remote, port) ? std::move(socket) : Fd{};
}

Ip local_ip(const Fd& socket) { return ip_of(ask(::getsockname, socket).get()).value_or(Ip{}); }

Ip remote_ip(const Fd& socket) { return ip_of(ask(::getpeername, socket).get()).value_or(Ip{}); }

std::optional<Ip> source_for(const Ip& remote) {
  const Fd socket{::socket(remote.is_v6 ? AF_INET6 : AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  if (!socket || !connect_to(socket, remote, 1)) return std::nullopt;
  return local_ip(socket);
}

int connection_error(const Fd& socket) {
  int error = 0;
  socklen_t size = sizeof error;
  ::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  if (error != 0) return error;

  // Dial a free local port often enough, and one day the socket is given that port and meets
  // itself.
  const SocketAddress local = ask(::getsockname, socket);
  const SocketAddress peer = ask(::getpeername, socket);
  return std::memcmp(&local.bytes, &peer.bytes, local.size) == 0 ? ECONNREFUSED : 0;
}

bool names_this_machine(const std::string& host) {
  return std::ranges::any_of(resolve(host).value_or(std::vector<Ip>{}), [](const Ip& ip) {
    const Fd socket = make_socket(ip);
    return socket && bind_to(socket, ip, 0);
  });
}

bool is_listening(const std::string& host, std::uint16_t port) {
  const auto addresses = resolve(host).value_or(std::vector<Ip>{});
  const Fd socket = addresses.empty() ? Fd{} : start_connecting(addresses.front(), port);
  pollfd connected{socket.get(), POLLOUT, 0};
  return socket && ::poll(&connected, 1, 2000) == 1 && connection_error(socket) == 0;
}

}  // namespace towline::io
