// The nodes of a multi-node task: what they are called, and the files and variables that tell
// `task exec`, mpirun and the task of them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"
#include "exec.pb.h"
#include "launch.pb.h"

namespace towline::core {

using Nodes = google::protobuf::RepeatedPtrField<pb::Node>;

// Below a task's directory. The two programs are links to Towline, which goes by its name.
inline constexpr std::string_view kHostFile = "/hq-hostfile";
inline constexpr std::string_view kShortHostFile = "/hq-nodefile";
inline constexpr std::string_view kNodeFile = "/.towline/nodes";
inline constexpr std::string_view kOpenMpiHostFile = "/.towline/openmpi-hosts";
inline constexpr std::string_view kHydraHostFile = "/.towline/hydra-hosts";
inline constexpr std::string_view kRshProgram = "/.towline/tl-rsh";
inline constexpr std::string_view kAgentProgram = "/.towline/tl-agent";

// By hostname, by the name that it has in the files for mpirun, or by position.
Result<int> find_node(const pb::NodeFile& file, std::string_view host);

// These write into the launch's `task_dir`.
void add_host_files(pb::Launch& launch, const std::vector<std::string>& hostnames);
void add_node_files(pb::Launch& launch, const pb::NodeFile& file);
void add_program(pb::Launch& launch, std::string_view name, const std::string& target);

}  // namespace towline::core
