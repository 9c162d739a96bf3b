// Internet addresses as values.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string>

namespace towline {

struct Ip {
  static constexpr Ip v4(std::uint8_t a, std::uint8_t b, std::uint8_t c, std::uint8_t d) {
    return {false, {a, b, c, d}};
  }

  [[nodiscard]] int bits() const { return is_v6 ? 128 : 32; }
  [[nodiscard]] bool is_loopback() const;
  [[nodiscard]] bool is_link_local() const;
  [[nodiscard]] std::string text() const;
  // "10.0.0.1:80" or "[fd00::1]:80".
  [[nodiscard]] std::string text(std::uint16_t port) const;

  auto operator<=>(const Ip&) const = default;

  bool is_v6 = false;
  std::array<std::uint8_t, 16> bytes{};  // In network order. IPv4 uses the first four.
};

inline constexpr Ip kLoopback = Ip::v4(127, 0, 0, 1);

// An address, and how many of its leading bits its neighbours share.
struct Subnet {
  Ip ip;
  std::uint8_t prefix = 0;

  [[nodiscard]] bool contains(const Ip& other) const;
  auto operator<=>(const Subnet&) const = default;
};

// One address of a network interface.
struct Nic {
  std::string name;
  Subnet address;
  bool is_usable = true;  // It is up, and the user has not ruled it out.

  auto operator<=>(const Nic&) const = default;
};

}  // namespace towline
