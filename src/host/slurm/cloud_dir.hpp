// The directory through which the `slurm-cloud` commands talk to their manager. All of this blocks.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/slurm/node_manager.hpp"

namespace towline::host {

class CloudDir {
 public:
  explicit CloudDir(std::string path) : path_(std::move(path)) {}

  Result<> create() const;
  [[nodiscard]] std::string journal() const { return path_ + "/journal"; }
  [[nodiscard]] std::string lock() const { return path_ + "/lock"; }

  Result<> send(const core::NodeRequest& request) const;
  // The oldest first.
  [[nodiscard]] std::vector<core::NodeRequest> take_requests() const;

  Result<> write_heartbeat(WallTime now) const;
  [[nodiscard]] std::optional<WallTime> read_heartbeat() const;
  Result<> write_status(const pb::FleetReply& status) const;
  [[nodiscard]] Result<pb::FleetReply> read_status() const;

 private:
  std::string path_;
};

// The nodes of each job, from the file that SLURM_RESUME_FILE names.
Result<std::vector<std::vector<std::string>>> parse_resume_file(std::string_view text);

}  // namespace towline::host
