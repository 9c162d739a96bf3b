// Addresses as the system writes them.
#pragma once

#include <sys/socket.h>

#include <optional>
#include <string_view>

#include "base/ip.hpp"

namespace towline::io {

struct SocketAddress {
  SocketAddress() = default;
  SocketAddress(const Ip& ip, std::uint16_t port);

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&bytes); }

  sockaddr_storage bytes{};
  socklen_t size = sizeof bytes;
};

// None for other families. IPv4 in the guise of IPv6 comes out as IPv4.
std::optional<Ip> ip_of(const sockaddr* address);

std::optional<Ip> parse_ip(std::string_view text);
// "10.0.0.0/8". A bare address is a subnet of one.
std::optional<Subnet> parse_subnet(std::string_view text);

}  // namespace towline::io
