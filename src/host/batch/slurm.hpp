// Slurm, through sbatch, squeue, scontrol and scancel.
#pragma once

#include "host/batch/system.hpp"

namespace towline::host {

class Slurm : public BatchSystem {
 public:
  Slurm(Tool base, const pb::QueueSpec& spec);

  [[nodiscard]] Tool submitter(const std::string& script) const override;
  [[nodiscard]] std::optional<std::string> id_in(std::string_view reply) const override;
  [[nodiscard]] Tool canceler(const std::string& id) const override;
  [[nodiscard]] Listing list(const std::vector<std::string>& ids, bool all) const override;

 private:
  [[nodiscard]] Result<> show_all(Listing& into) const;
  [[nodiscard]] Result<> show_each(const std::vector<std::string>& ids, Listing& into) const;
  [[nodiscard]] std::vector<std::string> in_cluster(std::vector<std::string> args) const;

  std::string cluster_;  // If the queue's arguments name another than the local one.
};

// Its fields are id, state, reason, name, comment and command, with 0x1f between them.
Result<std::vector<BatchJob>> parse_squeue(std::string_view output);
Result<BatchJob> parse_scontrol_job(std::string_view output, const std::string& id);

// The value of the first KEY=VALUE word with that key.
std::optional<std::string_view> scontrol_value(std::string_view output, std::string_view key);

}  // namespace towline::host
