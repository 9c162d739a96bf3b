#include "core/journal/snapshot.hpp"

#include "core/journal/records.hpp"

namespace towline::core::journal {
namespace {

// Small enough that damage to one record loses little.
constexpr std::uint64_t kTasksPerRecord = 256;
constexpr std::size_t kPieceBytes = std::size_t{1024} * 1024;

class SnapshotWriter {
 public:
  explicit SnapshotWriter(const std::function<Result<>(std::string_view)>& write) : write_(write) {}

  Result<> add_identity(const State& state) {
    pb::Fact::Identity& identity = *fact_.mutable_identity();
    identity.set_server_uid(state.server_uid());
    identity.set_last_job(raw(state.last_job()));
    identity.set_last_worker(raw(state.last_worker()));
    return emit({});
  }

  Result<> add(const WorkerRecord& worker) {
    fact_.mutable_joined()->set_worker(raw(worker.id));
    fact_.mutable_joined()->set_token(raw(worker.token));
    *fact_.mutable_joined()->mutable_config() = worker.config;
    TRY(emit(worker.joined_at));
    if (worker.departure) {
      fact_.mutable_left()->set_worker(raw(worker.id));
      fact_.mutable_left()->set_reason(*worker.departure);
      return emit(worker.left_at);
    }
    if (!worker.dismissed) return {};
    fact_.mutable_dismissed()->set_worker(raw(worker.id));
    return emit({});
  }

  Result<> add(const Job& job) {
    fact_.mutable_submitted()->set_job(raw(job.id));
    *fact_.mutable_submitted()->mutable_spec() = job.spec;
    TRY(emit(job.submitted_at));
    for (std::uint64_t position = 0; position < job.tasks.touched();) {
      fact_.mutable_history()->set_job(raw(job.id));
      const std::uint64_t end = std::min(position + kTasksPerRecord, job.tasks.touched());
      for (; position < end; ++position) {
        *fact_.mutable_history()->add_tasks() = job.tasks.describe(position);
      }
      TRY(emit({}));
    }
    if (!job.cancel_reason) return {};
    fact_.mutable_canceled()->set_job(raw(job.id));
    fact_.mutable_canceled()->set_reason(*job.cancel_reason);
    return emit(job.last_ended_at);
  }

  Result<> flush() { return write_(std::exchange(bytes_, {})); }

 private:
  Result<> emit(WallTime time) {
    fact_.set_time(to_unix_ns(time));
    append_record(fact_, bytes_);
    fact_.Clear();
    return bytes_.size() < kPieceBytes ? Result<>{} : flush();
  }

  const std::function<Result<>(std::string_view)>& write_;
  pb::Fact fact_;
  std::string bytes_ = file_header();
};

}  // namespace

Result<> write_snapshot(const State& state,
                        const std::function<Result<>(std::string_view)>& write) {
  SnapshotWriter writer{write};
  TRY(writer.add_identity(state));
  for (const auto& [id, worker] : state.workers()) TRY(writer.add(worker));
  for (const auto& [id, job] : state.jobs()) TRY(writer.add(job));
  return writer.flush();
}

}  // namespace towline::core::journal
