// One attempt to reach a peer: find out where it is, then try its addresses in turn.
#pragma once

#include <deque>
#include <expected>
#include <functional>
#include <optional>

#include "io/background.hpp"
#include "io/tcp.hpp"
#include "link/net/tls.hpp"

namespace towline::link {

struct Target {
  std::string host;
  std::uint16_t port = 0;
  Credential credential;

  [[nodiscard]] std::string name() const { return fmt::format("{}:{}", host, port); }
};

// Asked afresh for every attempt, since the peer may have moved. It runs on a thread of its own, so
// it may block, and it must own what it uses.
using Locator = std::function<std::expected<Target, Fault>()>;

class Connector {
 public:
  // `done` is called once, from the loop, and may destroy the connector.
  using Done = std::function<void(std::expected<io::Fd, Fault>)>;
  Connector(io::EventLoop& loop, const Locator& locate, Done done);

  // Once the peer has been located.
  [[nodiscard]] const Target& target() const { return target_; }

 private:
  void try_next_address(int last_error);
  void finish(std::expected<io::Fd, Fault> result);

  io::EventLoop& loop_;
  Done done_;
  io::Background lookup_;
  Target target_;
  std::deque<io::Address> addresses_;
  bool all_refused_ = true;
  io::Fd socket_;
  std::optional<io::Watch> watch_;
};

}  // namespace towline::link
