#include "io/address.hpp"

#include <arpa/inet.h>
#include <netinet/in.h>

#include <cstring>
#include <string>

#include "base/text.hpp"

namespace towline::io {

SocketAddress::SocketAddress(const Ip& ip, std::uint16_t port) {
  sockaddr_in v4{.sin_family = AF_INET, .sin_port = htons(port)};
  sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  std::memcpy(&v4.sin_addr, ip.bytes.data(), sizeof v4.sin_addr);
  std::memcpy(&v6.sin6_addr, ip.bytes.data(), sizeof v6.sin6_addr);
  size = ip.is_v6 ? sizeof v6 : sizeof v4;
  std::memcpy(&bytes, ip.is_v6 ? static_cast<void*>(&v6) : &v4, size);
}

std::optional<Ip> ip_of(const sockaddr* address) {
  if (address == nullptr) return std::nullopt;
  Ip ip;
  if (address->sa_family == AF_INET) {
    std::memcpy(ip.bytes.data(), &reinterpret_cast<const sockaddr_in*>(address)->sin_addr, 4);
    return ip;
  }
  if (address->sa_family != AF_INET6) return std::nullopt;
  const in6_addr& v6 = reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr;
  ip.is_v6 = !IN6_IS_ADDR_V4MAPPED(&v6);
  std::memcpy(ip.bytes.data(), &v6.s6_addr[ip.is_v6 ? 0 : 12], ip.is_v6 ? 16 : 4);
  return ip;
}

std::optional<Ip> parse_ip(std::string_view text) {
  Ip ip{.is_v6 = text.contains(':')};
  if (text.contains('\0') ||
      ::inet_pton(ip.is_v6 ? AF_INET6 : AF_INET, std::string{text}.c_str(), ip.bytes.data()) != 1) {
    return std::nullopt;
  }
  return ip;
}

std::optional<Subnet> parse_subnet(std::string_view text) {
  const std::size_t slash = text.find('/');
  const auto ip = parse_ip(text.substr(0, slash));
  if (!ip) return std::nullopt;
  const auto bits = static_cast<std::uint32_t>(ip->bits());
  const auto prefix = slash == std::string_view::npos ? bits : parse_uint(text.substr(slash + 1));
  if (!prefix || *prefix > bits) return std::nullopt;
  return Subnet{*ip, static_cast<std::uint8_t>(*prefix)};
}

}  // namespace towline::io
