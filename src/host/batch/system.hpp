// What differs between Slurm and PBS. Every function blocks.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/fleet/batch/recognition.hpp"
#include "host/process/tool.hpp"

namespace towline::host {

using core::BatchJob;

struct Listing {
  std::vector<BatchJob> jobs;
  std::optional<std::string> error;  // Then others may be missing.
};

class BatchSystem {
 public:
  // `base` has the timeout and the directory for every tool.
  explicit BatchSystem(Tool base) : base_(std::move(base)) {}
  virtual ~BatchSystem() = default;

  [[nodiscard]] virtual Tool submitter(const std::string& script) const = 0;
  [[nodiscard]] virtual std::optional<std::string> id_in(std::string_view reply) const = 0;
  [[nodiscard]] virtual Tool canceler(const std::string& id) const = 0;
  // At least those of `ids` that it knows, and with `all` every job of ours that has not ended.
  [[nodiscard]] virtual Listing list(const std::vector<std::string>& ids, bool all) const = 0;

 protected:
  [[nodiscard]] Tool tool(std::vector<std::string> args, std::string hidden_prefix = {}) const {
    return {std::move(args), base_.timeout, base_.directory, std::move(hidden_prefix)};
  }

 private:
  Tool base_;
};

// Whether a tool's complaint is that it lost touch with the manager, perhaps halfway through.
bool has_lost_touch(const ToolRun& ran);
// Whether all that it complains of is jobs that are unknown or over.
bool complains_only_of_old_jobs(const ToolRun& ran);

}  // namespace towline::host
