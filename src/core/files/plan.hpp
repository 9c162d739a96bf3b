// Which files an attempt takes and gives.
//
// The server and the worker each derive this from the task's spec, so the only paths that the
// server ever uses are the submitter's own. The order of the roots is part of the protocol.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.hpp"
#include "base/result.hpp"
#include "model.pb.h"

namespace towline::core {

// A file or folder that travels as a whole.
struct Root {
  std::string path;          // Where the submitter has it.
  std::string local;         // Where the task has it, below the attempt's private folder.
  bool is_declared = false;  // By --input or --output. Any other may be missing.
  bool is_log = false;       // It comes back from a task that fails, too.
  bool is_folder = false;    // It is made before the task starts.
};

struct FilePlan {
  std::vector<Root> inputs;
  std::vector<Root> outputs;
  bool only_reads_inputs = false;  // Those of a call are pickles, which its interpreter loads.
};

// In an attempt's private folder.
inline constexpr std::string_view kSubmitFolder = "work";
inline constexpr std::string_view kStreamFolder = "stream";

inline bool declares_files(const pb::TaskSpec& task) {
  return !task.inputs().empty() || !task.outputs().empty();
}

// For an input or output as it is written, placeholders and all.
Result<> check_declared(std::string_view path);

// The way from `base` to `path`, both absolute, unless it leads out of `base`. Links play no part.
std::optional<std::string> path_within(std::string_view base, std::string_view path);
// Like join_path(), but an empty `path` is `base` itself.
std::string path_below(std::string_view base, std::string_view path);

Result<FilePlan> plan_files(const pb::TaskSpec& spec, const Attempt& attempt,
                            const std::optional<std::string>& entry, std::string_view server_uid);

}  // namespace towline::core
