#include "link/net/interfaces.hpp"

#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <net/if.h>

#include <bit>

#include "io/address.hpp"

namespace towline::link {
namespace {

Result<> for_each_address(const std::function<void(const ifaddrs&)>& visit) {
  ifaddrs* list = nullptr;
  if (::getifaddrs(&list) != 0) return io::fail_with_errno("cannot list the network interfaces");
  for (const ifaddrs* each = list; each != nullptr; each = each->ifa_next) visit(*each);
  ::freeifaddrs(list);
  return {};
}

std::uint8_t prefix_of(const ifaddrs& address) {
  int bits = 0;
  for (const std::uint8_t byte : io::ip_of(address.ifa_netmask).value_or(Ip{}).bytes) {
    bits += std::popcount(byte);
  }
  return static_cast<std::uint8_t>(bits);
}

io::Fd subscribe_to_changes() {
  io::Fd socket{::socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE)};
  sockaddr_nl topics{.nl_family = AF_NETLINK,
                     .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};
  const bool is_bound =
      socket && ::bind(socket.get(), reinterpret_cast<sockaddr*>(&topics), sizeof topics) == 0;
  return is_bound ? std::move(socket) : io::Fd{};
}

}  // namespace

Result<std::set<std::string>> interface_names() {
  std::set<std::string> names;
  TRY(for_each_address([&](const ifaddrs& each) { names.insert(each.ifa_name); }));
  return names;
}

Result<std::vector<Nic>> list_interfaces(const InterfaceFilter& filter) {
  std::vector<Nic> nics;
  TRY(for_each_address([&](const ifaddrs& each) {
    const auto ip = io::ip_of(each.ifa_addr);
    if (!ip || ip->is_loopback() || (ip->is_v6 && ip->is_link_local())) return;
    constexpr unsigned kWorking = IFF_UP | IFF_RUNNING;
    const bool works = (each.ifa_flags & kWorking) == kWorking;
    nics.push_back(
        {each.ifa_name, {*ip, prefix_of(each)}, works && filter.allows(each.ifa_name, ip)});
  }));
  return nics;
}

InterfaceWatch::InterfaceWatch(io::EventLoop& loop, InterfaceFilter filter, Listener on_change)
    : filter_(std::move(filter)),
      on_change_(std::move(on_change)),
      netlink_(subscribe_to_changes()),
      scanner_(loop) {
  on_change_(list_interfaces(filter_));
  if (!netlink_) return;
  watch_.emplace(loop, netlink_, io::Watch::For::reading, [this] {
    char unread = 0;
    while (::recv(netlink_.get(), &unread, 1, 0) > 0) continue;
    scan();
  });
}

void InterfaceWatch::scan() {
  is_stale_ = std::exchange(is_scanning_, true);
  if (is_stale_) return;
  scanner_.run([filter = filter_] { return list_interfaces(filter); },
               [this](Result<std::vector<Nic>> nics) {
                 is_scanning_ = false;
                 on_change_(std::move(nics));
                 if (is_stale_) scan();
               });
}

}  // namespace towline::link
