#include "link/net/settings.hpp"

#include <fmt/ranges.h>
#include <fnmatch.h>

#include <algorithm>

#include "base/duration.hpp"
#include "base/text.hpp"
#include "io/address.hpp"
#include "link/net/interfaces.hpp"

namespace towline::link {
namespace {

Result<> check_entry(const std::string& entry) {
  const bool is_like_a_name = entry.find_first_of("/ ,") == std::string::npos &&
                              entry.find_first_not_of("0123456789.") != std::string::npos;
  if (is_like_a_name || io::parse_subnet(entry)) return {};
  return fail("'{}' is no interface; write names, patterns or subnets, like eth0,ib*,10.1.0.0/16",
              entry);
}

}  // namespace

bool InterfaceFilter::allows(const std::string& name, const std::optional<Ip>& ip) const {
  const auto matches = [&](const std::string& entry) {
    if (const auto subnet = io::parse_subnet(entry)) return ip && subnet->contains(*ip);
    return ::fnmatch(entry.c_str(), name.c_str(), 0) == 0;
  };
  return (include.empty() || std::ranges::any_of(include, matches)) &&
         std::ranges::none_of(exclude, matches);
}

// An interface that is down, or has no address yet, may still come up.
Result<> check_against_host(const InterfaceFilter& filter) {
  for (const std::string& entry : filter.include) TRY(check_entry(entry));
  for (const std::string& entry : filter.exclude) TRY(check_entry(entry));
  if (filter.include.empty() || filter.allows("lo", kLoopback)) return {};
  const std::set<std::string> names = TRY(interface_names());
  const auto is_allowed = [&](const Nic& nic) { return filter.allows(nic.name, nic.address.ip); };
  if (std::ranges::any_of(names, [&](const auto& name) { return filter.allows(name, {}); }) ||
      std::ranges::any_of(TRY(list_interfaces(filter)), is_allowed)) {
    return {};
  }
  return fail("no interface matches {}{}; this machine has {}", fmt::join(filter.include, ","),
              filter.exclude.empty() ? "" : " without being excluded", fmt::join(names, ", "));
}

Result<std::vector<std::string>> parse_interfaces(std::string_view text) {
  std::vector<std::string> entries;
  if (trim(text).empty()) return entries;
  for (const std::string_view entry : split(text, ',')) {
    TRY(check_entry(entries.emplace_back(trim(entry))));
  }
  return entries;
}

Result<> check_recovery_interval(Duration interval) {
  if (interval >= 50ms && interval <= 24h) return {};
  return fail("the recovery interval must be between 50ms and 24h");
}

Result<Duration> parse_recovery_interval(std::string_view text) {
  const Duration interval = TRY(parse_duration(text));
  TRY(check_recovery_interval(interval));
  return interval;
}

Result<std::optional<std::uint32_t>> parse_recovery_retries(std::string_view text) {
  if (text == "inf") return std::nullopt;
  if (const auto count = parse_uint(text)) return count;
  return fail("'{}' is no number of retries; write 0 or more, or inf", text);
}

}  // namespace towline::link
