// Finds out where a peer is: by asking the application, and then the name service.
#pragma once

#include <expected>
#include <functional>

#include "link/protocol/types.hpp"

namespace towline::link {

struct Target {
  std::string host;
  std::uint16_t port = 0;
  Credential credential;
  std::vector<Nic> nics;
};

// Both are asked afresh for every round of attempts, since the peer may have moved. They run on
// threads of their own, so they may block, and they must own what they use.
using Locator = std::function<std::expected<Target, Fault>()>;
using Lookup = std::function<std::expected<Whereabouts, Fault>()>;

Lookup make_lookup(Locator locate);

}  // namespace towline::link
