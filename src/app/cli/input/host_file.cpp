#include "app/cli/input/host_file.hpp"

#include <algorithm>

#include "app/cli/input/entries.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"

namespace towline::app {
namespace {

bool is_in_host_name(char letter) {
  return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
         (letter >= '0' && letter <= '9') || std::string_view{".-_@:%"}.contains(letter);
}

Result<SshHost> parse_host(std::string_view line) {
  std::string_view name = line;
  SshHost host;
  // An IPv6 address has several colons of its own, so its port must follow a bracket.
  if (std::ranges::count(line, ':') == 1 || line.contains("]:")) {
    name = line.substr(0, line.rfind(':'));
    const std::uint32_t port = parse_uint(line.substr(name.size() + 1)).value_or(0);
    if (port == 0 || port > UINT16_MAX) return fail("its port is not a number from 1 to 65535");
    host.port = static_cast<std::uint16_t>(port);
  }
  const std::string_view user = name.substr(0, name.rfind('@') + 1);
  name.remove_prefix(user.size());
  if (name.starts_with('[') && name.ends_with(']')) name = name.substr(1, name.size() - 2);
  host.name.append(user).append(name);
  if (name.empty() || name.starts_with('-') || user.starts_with('-') ||
      !std::ranges::all_of(host.name, is_in_host_name)) {
    return fail("write one host or host:port on each line");
  }
  return host;
}

}  // namespace

Result<std::vector<SshHost>> parse_host_file(std::string bytes, std::string_view name) {
  const std::string text = TRY(decode_text(std::move(bytes), name));
  std::vector<SshHost> hosts;
  for (std::size_t number = 0;
       const std::string_view whole : split(text, text.contains('\n') ? '\n' : '\r')) {
    ++number;
    const std::string_view line = trim(whole.substr(0, whole.find('#')));
    if (line.empty()) continue;
    Result<SshHost> host = parse_host(line);
    if (!host) {
      return fail("{}:{}: '{}' is no host: {}", name, number, head(line, 100),
                  host.error().message);
    }
    hosts.push_back(*std::move(host));
  }
  if (hosts.empty()) return fail("{} names no host; write one on each line", name);
  if (hosts.size() > limits::kSshHosts) {
    return fail("{} is over the limit of {} hosts", name, limits::kSshHosts);
  }
  return hosts;
}

}  // namespace towline::app
