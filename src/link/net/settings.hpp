// The link's options as users write them, on a command line or in a variable.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/ip.hpp"
#include "base/result.hpp"
#include "base/time.hpp"

namespace towline::link {

// Each entry is a name, a pattern such as "ib*", or a subnet. Loopback is always allowed.
struct InterfaceFilter {
  std::vector<std::string> include;  // None means all.
  std::vector<std::string> exclude;

  [[nodiscard]] bool is_empty() const { return include.empty() && exclude.empty(); }
  [[nodiscard]] bool allows(const std::string& name, const std::optional<Ip>& ip) const;
};

// An error if an entry is malformed, or if the list to include matches nothing on this host.
Result<> check_against_host(const InterfaceFilter& filter);

// Separated by commas. An empty text is an empty list.
Result<std::vector<std::string>> parse_interfaces(std::string_view text);

Result<> check_recovery_interval(Duration interval);
Result<Duration> parse_recovery_interval(std::string_view text);

// "inf" gives none.
Result<std::optional<std::uint32_t>> parse_recovery_retries(std::string_view text);

}  // namespace towline::link
