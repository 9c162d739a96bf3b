// This host's network interfaces: which there are, which may be used, and when they change.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "io/background.hpp"
#include "link/net/settings.hpp"

namespace towline::link {

// With or without an address.
Result<std::set<std::string>> interface_names();

// Without loopback, and without IPv6's link-local addresses, which mean nothing to another host.
Result<std::vector<Nic>> list_interfaces(const InterfaceFilter& filter);

class InterfaceWatch {
 public:
  // Calls `on_change` at once, and then from the loop whenever the list may have changed. If a
  // list cannot be had, it is passed the reason, and retry() asks again.
  using Listener = std::function<void(Result<std::vector<Nic>>)>;
  InterfaceWatch(io::EventLoop& loop, InterfaceFilter filter, Listener on_change);

  void retry() { scan(); }
  // The kernel will not tell of changes, so only retry() finds them.
  [[nodiscard]] bool is_blind() const { return !netlink_; }

 private:
  void scan();

  InterfaceFilter filter_;
  Listener on_change_;
  io::Fd netlink_;
  std::optional<io::Watch> watch_;
  io::Background scanner_;  // The kernel makes a scan wait while it takes an interface apart.
  bool is_scanning_ = false;
  bool is_stale_ = false;
};

}  // namespace towline::link
