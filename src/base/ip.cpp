#include "base/ip.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace towline {
namespace {

// The longest run of zero groups, if it has two or more, is written as "::".
std::string v6_text(const Ip& ip) {
  std::string text = ":";
  for (std::size_t at = 0; at < ip.bytes.size(); at += 2) {
    text += fmt::format("{:x}:", (ip.bytes[at] * 256) + ip.bytes[at + 1]);
  }
  for (std::string zeros = ":0:0:0:0:0:0:0:0:"; zeros.size() >= 5; zeros.erase(0, 2)) {
    if (const std::size_t at = text.find(zeros); at != std::string::npos) {
      text.replace(at, zeros.size(), "::");
      break;
    }
  }
  if (!text.starts_with("::")) text.erase(0, 1);
  if (!text.ends_with("::")) text.pop_back();
  return text;
}

}  // namespace

bool Ip::is_loopback() const {
  return is_v6 ? *this == Ip{true, {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1}}
               : bytes[0] == 127;
}

bool Ip::is_link_local() const {
  return Subnet{v4(169, 254, 0, 0), 16}.contains(*this) ||
         Subnet{{true, {0xfe, 0x80}}, 10}.contains(*this);
}

std::string Ip::text() const {
  return is_v6 ? v6_text(*this)
               : fmt::format("{}.{}.{}.{}", bytes[0], bytes[1], bytes[2], bytes[3]);
}

std::string Ip::text(std::uint16_t port) const {
  return is_v6 ? fmt::format("[{}]:{}", text(), port) : fmt::format("{}:{}", text(), port);
}

bool Subnet::contains(const Ip& other) const {
  if (other.is_v6 != ip.is_v6) return false;
  const auto shared = static_cast<unsigned>(std::min<int>(prefix, ip.bits()));
  for (unsigned bit = 0; bit < shared; bit += 8) {
    const unsigned differing = ip.bytes[bit / 8] ^ other.bytes[bit / 8];
    if (differing >> (8 - std::min(8U, shared - bit)) != 0) return false;
  }
  return true;
}

}  // namespace towline
