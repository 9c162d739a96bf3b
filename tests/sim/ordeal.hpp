// One random life of a cluster: work and faults, then healing, then completion. Then the same for
// two peers of the link library.
#pragma once

#include <cstdint>
#include <set>
#include <string>

namespace towline::sim {

struct Verdict {
  std::string violation;  // Empty if every promise held.
  std::uint64_t digest = 0;
  std::set<std::string, std::less<>> probes;
};

Verdict run_ordeal(std::uint64_t seed, bool is_traced);

}  // namespace towline::sim
