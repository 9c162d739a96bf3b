// Non-blocking TCP sockets.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/ip.hpp"
#include "io/fd.hpp"

namespace towline::io {

// Blocks. IPv4 addresses come first. This machine's own name needs no lookup.
Result<std::vector<Ip>> resolve(const std::string& host);

struct Listener {
  Fd socket;
  std::uint16_t port = 0;
};

// On IPv4 and, unless `loopback_only`, on IPv6. Port 0 takes any that is free.
Result<Listener> listen_on(std::uint16_t port, bool loopback_only);
Result<Listener> listen_at(const Ip& ip, std::uint16_t port);

// Both give an empty Fd with errno set on failure.
Fd accept_from(const Fd& listener);
Fd start_connecting(const Ip& remote, std::uint16_t port, const std::optional<Ip>& local = {});

Ip local_ip(const Fd& socket);
Ip remote_ip(const Fd& socket);

// The address that the routing table would dial from. Nothing is sent.
std::optional<Ip> source_for(const Ip& remote);

// Once the socket is writable: 0, or why it did not connect.
int connection_error(const Fd& socket);

// Blocks for the lookup.
bool names_this_machine(const std::string& host);

// Blocks for up to two seconds, and for the lookup.
bool is_listening(const std::string& host, std::uint16_t port);

}  // namespace towline::io
