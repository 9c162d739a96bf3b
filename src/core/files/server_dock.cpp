#include "core/files/server_dock.hpp"

namespace towline::core {

std::expected<FilePlan, pb::FileTrouble> ServerDock::plan_for(WorkerId worker,
                                                              const Attempt& attempt) const {
  const auto task = state.find_active(attempt);
  if (!task || task->worker != worker) {
    return std::unexpected(make_trouble(pb::FileTrouble::UNWANTED));
  }
  const Job& job = state.jobs().at(attempt.job);
  const Place place = job.find(attempt.task).value();
  const Submit& submit = job.submit(place.submit);
  const std::optional<std::string> entry{submit.entry_at(place.position)};
  Result<FilePlan> plan =
      plan_files(submit.task_at(place.position), attempt, entry, state.server_uid());
  if (!plan) return std::unexpected(make_trouble(pb::FileTrouble::LASTING, plan.error().message));
  return *std::move(plan);
}

}  // namespace towline::core
