// What `task exec` and an agent both are: a process on one node of a task, with a port and a key.
#pragma once

#include <memory>
#include <string>

#include "exec.pb.h"
#include "link/net/transport.hpp"

namespace towline::app {

// A side stops reading its source while this much awaits the other.
inline constexpr std::size_t kMostExecBacklog = std::size_t{4} * 1024 * 1024;
inline constexpr std::size_t kExecReadBytes = std::size_t{64} * 1024;

Result<pb::NodeFile> read_node_file(const std::string& task_dir);

struct Station {
  std::unique_ptr<link::Transport> transport;
  std::string contact;
};

// A caller listens too: a refusal at its port is how the agent learns that it has died.
Result<Station> open_station(io::EventLoop& loop, const pb::AgentConfig& config);

}  // namespace towline::app
