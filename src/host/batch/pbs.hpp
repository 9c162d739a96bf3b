// PBS Professional and OpenPBS, through qsub, qstat, qselect and qdel.
#pragma once

#include "host/batch/system.hpp"

namespace towline::host {

class Pbs : public BatchSystem {
 public:
  using BatchSystem::BatchSystem;

  [[nodiscard]] Tool submitter(const std::string& script) const override;
  [[nodiscard]] std::optional<std::string> id_in(std::string_view reply) const override;
  [[nodiscard]] Tool canceler(const std::string& id) const override;
  [[nodiscard]] Listing list(const std::vector<std::string>& ids, bool all) const override;

 private:
  [[nodiscard]] Result<> show(const std::vector<std::string>& ids, Listing& into) const;
  [[nodiscard]] Result<> show_others(const std::vector<std::string>& ids, Listing& into) const;
};

// Of `qstat -f -F json`.
Result<std::vector<BatchJob>> parse_qstat(std::string_view output);

}  // namespace towline::host
