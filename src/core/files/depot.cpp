#include "core/files/depot.hpp"

namespace towline::core {

Depot::Depot(const State& state, std::uint64_t chunk_bytes) : dock_{state, chunk_bytes} {
  for (const auto& [id, worker] : state.workers()) {
    if (!worker.config.no_shared_disk()) continue;
    for (const auto& [key, holding] : worker.held) {
      receiver_.expect(id, {key.job, key.task, holding.instance});
    }
  }
}

void Depot::on_message(WorkerId worker, pb::FilesFromWorker message) {
  if (message.has_list() || message.has_read()) supplier_.on_request(worker, message);
  if (message.has_offer()) receiver_.on_offer(worker, message);
  if (message.has_chunk()) receiver_.on_chunk(worker, message);
}

void Depot::on_changed(const Attempt& attempt) {
  supplier_.forget(attempt);
  receiver_.on_changed(attempt);
}

Depot::Effects Depot::settle(Instant now, std::size_t workers) {
  dock_.sharers = workers;
  receiver_.settle(now);
  return {std::exchange(dock_.outbox, {}), dock_.disk.take()};
}

// Tasks wait for their files all the time, which holds a job up only if none of it runs meanwhile.
std::optional<std::string> Depot::why_waiting(const Job& job) const {
  const TaskKey first{job.id, {}};
  const TaskKey last{job.id, TaskId{UINT32_MAX}};
  if (auto why = receiver_.why_stuck(first, last)) return why;
  if (const auto task = receiver_.overdue(); task && job.count(pb::WAITING) > 0) {
    return fmt::format("the disk has yet to answer about the outputs of task {}@{}", raw(task->job),
                       raw(task->task));
  }
  if (job.count(pb::RUNNING) == 0) return supplier_.why_waiting(first, last);
  return job.count(pb::RUNNING) == 1 ? receiver_.why_waiting(first, last) : std::nullopt;
}

std::optional<std::string> Depot::why_waiting(TaskKey task) const {
  if (auto why = receiver_.why_stuck(task, task)) return why;
  if (auto why = receiver_.why_waiting(task, task)) return why;
  return supplier_.why_waiting(task, task);
}

}  // namespace towline::core
