// Fills a few workers with tasks of one priority, for nearly the most value, in bounded time.
//
// Each worker is filled greedily and then improved by swaps. Filling one after the other can spend
// tasks on an early worker that only a later one needed, so the whole is tried again a few times,
// each time valuing a little more the tasks that were left over.
#pragma once

#include <cstdint>
#include <vector>

#include "core/model/shape.hpp"

namespace towline::core {

// A way to put one task of a demand on a bin.
struct Offer {
  std::uint32_t demand = 0;
  std::uint32_t variant = 0;
  const std::vector<Need>* needs = nullptr;
  double value = 0;
};

struct Bin {
  const Amounts* total = nullptr;
  Amounts room;               // As long as `total`.
  std::vector<Offer> offers;  // Of two that are worth the same, the earlier is preferred.
};

struct Pick {
  std::uint32_t bin = 0;
  std::uint32_t demand = 0;
  std::uint32_t variant = 0;
  std::uint64_t tasks = 0;
};

// `supply` has the tasks of each demand. While there is room for all, earlier bins fill first.
std::vector<Pick> pack(const std::vector<Bin>& bins, const std::vector<std::uint64_t>& supply);

// How many times `needs` fit into `room`, on a worker that has `total`.
std::uint64_t times_fitting(const std::vector<Need>& needs, const Amounts& room,
                            const Amounts& total);

}  // namespace towline::core
