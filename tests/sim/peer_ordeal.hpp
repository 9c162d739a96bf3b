// One random life of a link between two programs: traffic under faults, healing, and then a close
// or a death. Faults also fall on the handshake, on recoveries and on the close.
#pragma once

#include "sim/timeline.hpp"

namespace towline::sim {

// Throws a Violation if a promise is broken.
void run_peer_ordeal(Timeline& timeline);

}  // namespace towline::sim
