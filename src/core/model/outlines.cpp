#include "core/model/outlines.hpp"

namespace towline::core {

void add_counts(const StateCounts& counts, pb::TaskCounts& sum) {
  sum.set_waiting(sum.waiting() + counts[pb::WAITING] + counts[pb::ASSIGNED]);
  sum.set_running(sum.running() + counts[pb::RUNNING]);
  sum.set_finished(sum.finished() + counts[pb::FINISHED]);
  sum.set_failed(sum.failed() + counts[pb::FAILED]);
  sum.set_canceled(sum.canceled() + counts[pb::CANCELED]);
  sum.set_aborted(sum.aborted() + counts[pb::ABORTED]);
}

pb::TaskSpec shown(pb::TaskSpec task) {
  task.clear_submitter_env();
  task.clear_input();
  return task;
}

pb::CardInfo::Who who_is(const Job& job) {
  pb::CardInfo::Who who;
  who.set_is_lease(job.is_lease());
  who.set_name(job.shown_name());
  return who;
}

pb::JobInfo outline(const Job& job) {
  pb::JobInfo info;
  info.set_id(raw(job.id));
  info.set_name(job.name);
  info.set_is_open(job.is_open);
  add_counts(job.counts(), *info.mutable_counts());
  if (job.cancel_reason) info.set_cancel_reason(*job.cancel_reason);
  if (job.gate.ByteSizeLong() > 0) *info.mutable_gate() = job.gate;
  info.set_rounds(job.rounds);
  return info;
}

pb::WorkerInfo outline(const Stint& worker, const State& state) {
  pb::WorkerInfo info;
  info.set_id(raw(worker.id));
  info.set_joined_at(to_unix_ns(worker.joined_at));
  info.set_left_at(to_unix_ns(worker.left_at));
  *info.mutable_files() = worker.files;
  if (worker.departure) {
    info.set_departure(*worker.departure);
    return info;
  }
  const WorkerRecord& record = state.workers().at(worker.id);
  if (record.gang_size() > 0) {
    info.set_node(record.loan ? pb::WorkerInfo::SECONDARY : pb::WorkerInfo::MAIN);
  }
  if (record.is_benched()) *info.mutable_bench() = record.bench;
  info.set_is_draining(record.drains);
  return info;
}

}  // namespace towline::core
