// How a submit is put to a server that may be of an earlier release.
#pragma once

#include "base/result.hpp"
#include "client.pb.h"

namespace towline::core {

// What any task of a graph has. The tasks travel in parts, so the job's spec does not show it.
struct GraphFeatures {
  bool has_terms = false;
  bool has_policy = false;
};

// It uses the oldest field whose servers know all that the job asks for. An older server then
// refuses the job, where it would otherwise run it without what it does not know.
pb::Request submit_request(pb::JobSpec spec, GraphFeatures graph);

bool is_from_an_old_server(const Error& refusal);

}  // namespace towline::core
