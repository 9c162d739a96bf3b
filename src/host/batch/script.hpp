// The batch script that starts an allocation's workers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fleet.pb.h"

namespace towline::host {

// How workers find this server.
struct Homeland {
  std::string program;
  std::string run_dir;
  std::optional<std::string> log_filter;  // RUST_LOG.
};

std::string make_script(const pb::Queue& queue, const pb::Allocation& allocation,
                        const Homeland& home);

// The flags that the queue passes on to `worker start`, as they stand in the script.
std::vector<std::string> worker_args(const pb::QueueSpec& spec);
// The same without the time limit.
std::vector<std::string> worker_flag_words(const pb::QueueSpec& spec);
// START && WRAP worker_start; STOP
std::string with_users_commands(const pb::QueueSpec& spec,
                                const std::optional<std::string>& log_filter,
                                const std::string& worker_start);

// Where a job carries its mark under PBS.
inline constexpr const char* kMarkVariable = "TOWLINE_ALLOCATION";

}  // namespace towline::host
