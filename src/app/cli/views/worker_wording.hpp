// How workers and their hardware are put into words, in whichever view.
#pragma once

#include <string>
#include <string_view>

#include "client.pb.h"

namespace towline::app {

inline bool is_benched(const pb::WorkerInfo& worker) {
  return worker.bench().until() != 0 && !worker.has_departure();
}

std::string_view state_of(const pb::WorkerInfo& worker);  // "RUNNING".
std::string_view name_of(pb::WorkerConfig::OnServerLost policy);
std::string listen_address(const pb::WorkerConfig& config);

// "cpus 2x8; mem 62.50 GiB".
std::string hardware_in_a_line(const pb::Hardware& hardware);
// "cpus: 2x8", and a line like it for each other resource.
std::string hardware_in_lines(const pb::Hardware& hardware);

}  // namespace towline::app
