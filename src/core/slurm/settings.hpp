// What the administrator says about Slurm's cloud nodes. docs/slurm-cloud.md describes the file.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "cloud.pb.h"
#include "core/fleet/tuning.hpp"

namespace towline::core {

struct NodeGroupSettings {
  pb::Recipe recipe;
  std::vector<std::string> nodes;
  std::set<std::string> static_nodes;  // Among those.
};

struct SlurmCloudSettings {
  std::map<std::string, NodeGroupSettings> groups;  // By name.
  bool is_all_or_nothing = true;
  Tuning tuning;
  Duration heartbeat_timeout = 5min;
  std::string state_dir;
  std::string scontrol = "scontrol";
};

}  // namespace towline::core
