// The server's figures in the text format of Prometheus. docs/watching.md lists them.
#pragma once

#include <string>

#include "base/histogram.hpp"
#include "core/model/state.hpp"
#include "survey.pb.h"

namespace towline::app {

struct Readings {
  const core::State& state;
  pb::Census census;
  WallTime started_at;
  const Histogram& loop_steps;
  const Histogram& journal_syncs;
};

std::string metrics_text(const Readings& readings);

}  // namespace towline::app
