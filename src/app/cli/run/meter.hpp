// The progress line of `towline run`.
#pragma once

#include <deque>
#include <string>

#include "base/time.hpp"
#include "client.pb.h"

namespace towline::app {

class Meter {
 public:
  explicit Meter(Instant start) : samples_{{start, 0}} {}

  // The bar, the count, the recent rate and the time left, in fewer than `columns`.
  std::string line(Instant now, const pb::TaskCounts& counts, std::size_t columns, bool has_colors);

 private:
  struct Sample {
    Instant time;
    std::uint64_t ended = 0;
  };

  double rate(Instant now, std::uint64_t ended);

  std::deque<Sample> samples_;
};

}  // namespace towline::app
