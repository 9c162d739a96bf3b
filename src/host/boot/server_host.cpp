#include "host/boot/server_host.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "io/address.hpp"

namespace towline::host {
namespace {

constexpr std::size_t kMostServerHosts = 16;

std::string as_in_url(std::string_view host) {
  return host.contains(':') && !host.starts_with('[') ? fmt::format("[{}]", host)
                                                      : std::string{host};
}

std::optional<Ip> ip_in_url(std::string_view host) {
  const bool has_brackets = host.starts_with('[') && host.ends_with(']') && host.contains(':');
  return io::parse_ip(has_brackets ? host.substr(1, host.size() - 2) : host);
}

// One that ends in a number is a mistyped address, or a port on its own.
bool is_host_name(std::string_view text) {
  if (text.ends_with('.')) text.remove_suffix(1);
  const std::string name = in_lower_case(text);
  const auto labels = split(name, '.');
  const auto is_label = [](std::string_view label) {
    return !label.empty() && !label.starts_with('-') &&
           label.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_") == std::string::npos;
  };
  return std::ranges::all_of(labels, is_label) &&
         labels.back().find_first_not_of("0123456789") != std::string::npos;
}

}  // namespace

bool ServerHosts::are_all_loopback() const {
  return std::ranges::all_of(hosts, [](const std::string& host) {
    if (const auto ip = ip_in_url(host)) return ip->is_loopback();
    const std::string name = in_lower_case(host);
    return std::ranges::count(split(name, '.'), "localhost") > 0;
  });
}

Result<ServerHosts> parse_server_host(std::string_view text) {
  if (text.contains('/')) {
    return fail("'{}' is a URL or a path; give only HOST or HOST:PORT", printable(text));
  }
  std::string_view host = text;
  std::uint32_t port = 0;
  if (const std::size_t colon = text.rfind(':'); colon != std::string::npos && !ip_in_url(text)) {
    host = text.substr(0, colon);
    port = parse_uint(text.substr(colon + 1)).value_or(0);
    if (port == 0 || port > UINT16_MAX) {
      return fail("'{}' does not end in a port from 1 to 65535; give HOST or HOST:PORT",
                  printable(text));
    }
  }
  const std::optional<Ip> ip = ip_in_url(host);
  if (!ip && !is_host_name(host)) {
    return fail("'{}' is no host; give one name or address, such as head.example.org or 10.0.0.5",
                printable(host));
  }
  if (ip && *ip == Ip{.is_v6 = ip->is_v6}) {
    return fail("{} is only for listening; give an address that the instances can dial", host);
  }
  return ServerHosts{{as_in_url(host)}, static_cast<std::uint16_t>(port)};
}

ServerHosts server_hosts_for(const pb::Recipe& recipe, const Access& server) {
  const Door& door = server.worker.value();
  if (const std::string& given = recipe.server_host(); !given.empty()) {
    // If a client has not checked it, the instance's log will tell what is wrong with it.
    ServerHosts named = parse_server_host(given).value_or(ServerHosts{{given}});
    if (named.port == 0) named.port = door.port;
    return named;
  }
  ServerHosts own{{as_in_url(door.host)}, door.port};
  for (const Nic& nic : server.nics) {
    std::string host = as_in_url(nic.address.ip.text());
    if (own.hosts.size() < kMostServerHosts && std::ranges::count(own.hosts, host) == 0) {
      own.hosts.push_back(std::move(host));
    }
  }
  return own;
}

}  // namespace towline::host
