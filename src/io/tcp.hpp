// Non-blocking TCP sockets.
#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <vector>

#include "io/fd.hpp"

namespace towline::io {

struct Address {
  sockaddr_storage bytes{};
  socklen_t size = sizeof bytes;
};

// Blocks. IPv4 addresses come first. This machine's own name needs no lookup.
Result<std::vector<Address>> resolve(const std::string& host, std::uint16_t port);

struct Listener {
  Fd socket;
  std::uint16_t port = 0;
};

// On IPv4. Port 0 takes any that is free.
Result<Listener> listen_on(std::uint16_t port, bool loopback_only);

// Both give an empty Fd with errno set on failure.
Fd accept_from(const Fd& listener);
Fd start_connecting(const Address& address);

// "address:port".
std::string peer_name(const Fd& socket);

// Once the socket is writable: 0, or why it did not connect.
int connection_error(const Fd& socket);

// Blocks for the lookup.
bool names_this_machine(const std::string& host);

// Blocks for up to two seconds, and for the lookup.
bool is_listening(const std::string& host, std::uint16_t port);

}  // namespace towline::io
