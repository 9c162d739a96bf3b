// The keys that a server accepts.
#pragma once

#include "link/protocol/types.hpp"

namespace towline::node {

inline constexpr link::Role kClientRole{1};
inline constexpr link::Role kWorkerRole{2};
inline constexpr link::Role kLeaseRole{3};  // On the clients' port.

}  // namespace towline::node
