// Turns a task into exactly what is to be executed.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/ids.hpp"
#include "core/cards/fit.hpp"
#include "core/exec/nodes.hpp"
#include "core/worker/allocator.hpp"
#include "launch.pb.h"
#include "worker.pb.h"

namespace towline::core {

class TaskText;

// What tasks that were assigned together have in common.
struct Batch {
  std::shared_ptr<const pb::TaskSpec> spec;
  std::uint32_t variant_number = 0;
  pb::Variant variant;
  Claims claims;
  bool is_ahead = false;
  std::vector<std::string> hostnames;  // Of a multi-node task.
  Nodes nodes;                         // The same, if `task exec` can reach them.
  std::vector<const pb::Card*> cards;
  CardSet card_positions;
};

struct Assignment {
  Attempt attempt;
  std::shared_ptr<const Batch> batch;
  std::optional<std::string> entry;
  bool keeps_last_output = false;
  std::string folder;  // Its private one, while it holds resources on a worker with no shared disk.

  [[nodiscard]] const pb::TaskSpec& spec() const { return *batch->spec; }
  // Its last attempt may have brought a worker down, or one crash is enough to fail it. The server
  // blames only what it knows to be running, so it must hear of this one's start and end at once.
  [[nodiscard]] bool is_on_probation() const {
    return attempt.instance > 0 || spec().crash_limit() == 1;
  }
};

// An attempt's own are these followed by its name_of().
struct Prefixes {
  std::string access_key;
  std::string task_dir;
  std::string folder;  // Only on a worker with no shared disk.
  std::string cgroup;  // Only where one is delegated.
};

// What is the same for every task on a worker.
struct LaunchSite {
  std::string program_path;  // Of Towline itself.
  Prefixes prefixes;
  pb::AgentConfig agent;
  std::string server_uid;
  std::string lease_door;
};

// Set for a task or a lease that has GPUs, so that the processes which a driver lists can be told
// apart. It is the worker's `lease_door`, a colon, and the attempt's name.
inline constexpr std::string_view kHolderVariable = "TOWLINE_HOLDER";

// "3-17-0": job, task and instance.
std::string name_of(const Attempt& attempt);
std::optional<Attempt> attempt_named(std::string_view name);

// What shows a process those cards, in the form of a Launch's `env`.
std::string variables_for(const std::vector<const pb::Card*>& cards);

// The exit statuses that a shell gives a command that never ran.
inline constexpr int kCannotStart = 126;
inline constexpr int kNotFound = 127;

pb::Outcome not_started(const Error& why, int status = kCannotStart);

inline bool is_piped(const pb::Sink& sink) {
  return sink.kind() == pb::Sink::RELAY || sink.kind() == pb::Sink::STREAM;
}

Result<pb::Launch> make_launch(const Assignment& task, const Allocator& allocator,
                               const Grants& grants, const LaunchSite& site);
pb::Launch make_agent_launch(const pb::ToWorker::Host& host, const LaunchSite& site);

// What differs between the tasks of an array: some variables, and perhaps the arguments.
void add_identity(std::string& env, const Assignment& task, const LaunchSite& site);
std::string filled_in(const std::string& arg, const TaskText& text, const Assignment& task);

}  // namespace towline::core
