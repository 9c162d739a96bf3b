// The keys that a server accepts.
#pragma once

#include "link/protocol/types.hpp"

namespace towline::node {

inline constexpr link::Role kClientRole{1};
inline constexpr link::Role kWorkerRole{2};

}  // namespace towline::node
