// One submit, and the server's answer to it.
#pragma once

#include <string>

#include "base/ids.hpp"
#include "core/client/graph.hpp"

namespace towline::app {

struct Submission {
  pb::JobSpec spec;            // It is given a token unless it has one.
  core::Graph graph;           // Linked, if the spec `is_graph`.
  bool keeps_notices = false;  // For a watch that follows at once.
};

struct Submitted {
  JobId job{};
  std::string warning;  // If no connected worker could run it.
};

}  // namespace towline::app
