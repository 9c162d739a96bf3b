// A seeded generator (SplitMix64) whose output is the same with every standard library.
// Not for keys: see io/system.hpp.
#pragma once

#include <cstdint>

#include "base/time.hpp"

namespace towline {

class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t next() {
    std::uint64_t mixed = state_ += 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ (mixed >> 30U)) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ (mixed >> 27U)) * 0x94d049bb133111ebU;
    return mixed ^ (mixed >> 31U);
  }

  // For cookies and tokens, where zero means none.
  std::uint64_t nonzero() { return next() | 1U; }

  std::uint64_t below(std::uint64_t bound) { return next() % bound; }

  bool one_in(std::uint64_t odds) { return below(odds) == 0; }

  Duration between(Duration low, Duration high) {
    return low + Duration{below(static_cast<std::uint64_t>((high - low).count()) + 1)};
  }

 private:
  std::uint64_t state_;
};

}  // namespace towline
