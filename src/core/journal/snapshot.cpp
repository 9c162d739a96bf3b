#include "core/journal/snapshot.hpp"

#include "base/check.hpp"
#include "core/journal/records.hpp"
#include "core/model/messages.hpp"
#include "core/model/spec.hpp"
#include "core/model/successes.hpp"

namespace towline::core::journal {
namespace {

// Small enough that damage to one record loses little.
constexpr int kTasksPerRecord = 256;
constexpr std::size_t kPieceBytes = std::size_t{1024} * 1024;

bool fits_columns(const Job& job, TaskId task, const TaskRecord& record) {
  const bool has_times = record.started_at >= WallTime{} && record.ended_at >= WallTime{};
  return record.state == pb::FINISHED && has_times && record.crashes == 0 && record.edits == 0 &&
         record.variant == 0 && !job.reruns.contains(task) && !job.other_workers.contains(task);
}

class SnapshotWriter {
 public:
  SnapshotWriter(const State& state, const std::function<Result<>(std::string_view)>& write)
      : state_(state), write_(write) {}

  Result<> add_identity(const State& state) {
    pb::Fact::Identity& identity = *fact_.mutable_identity();
    identity.set_server_uid(state.server_uid());
    identity.set_last_job(raw(state.last_job()));
    identity.set_last_worker(raw(state.last_worker()));
    identity.set_last_queue(raw(state.queues().last_id()));
    return emit(state.started_at());
  }

  Result<> add(const Stint& worker) {
    fact_.mutable_joined()->set_worker(raw(worker.id));
    fact_.mutable_joined()->set_token(raw(worker.token));
    *fact_.mutable_joined()->mutable_config() = state_.config_of(worker);
    TRY(emit(worker.joined_at));
    if (worker.files.ByteSizeLong() > 0) {
      fact_.mutable_carried()->set_worker(raw(worker.id));
      *fact_.mutable_carried()->mutable_tally() = worker.files;
      TRY(emit({}));
    }
    if (worker.bench.times() > 0) {
      fact_.mutable_benched()->set_worker(raw(worker.id));
      *fact_.mutable_benched()->mutable_bench() = worker.bench;
      TRY(emit({}));
    }
    if (worker.departure) {
      fact_.mutable_left()->set_worker(raw(worker.id));
      fact_.mutable_left()->set_reason(*worker.departure);
      fact_.mutable_left()->set_is_reclaimed(worker.was_reclaimed);
      if (worker.gone_at != worker.left_at) {
        fact_.mutable_left()->set_last_seen_at(to_unix_ns(worker.gone_at));
      }
      return emit(worker.left_at);
    }
    const WorkerRecord& record = state_.workers().at(worker.id);
    if (!record.dismissed_as) return {};
    fact_.mutable_dismissed()->set_is_idle(record.dismissed_as == pb::IDLE_TIMEOUT);
    fact_.mutable_dismissed()->set_drains(record.drains);
    fact_.mutable_dismissed()->set_worker(raw(worker.id));
    return emit({});
  }

  Result<> add(const Job& job) {
    if (job.opened_with) TRY(add_opening(job));
    for (std::uint32_t number = 0; number < job.submits(); ++number) {
      const Submit& submit = job.submit(number);
      TRY(add_parts(submit, Token{submit.spec().token()}));
      fact_.mutable_submitted()->set_job(raw(job.id));
      *fact_.mutable_submitted()->mutable_spec() = submit.whole_spec();
      fact_.mutable_submitted()->set_is_restored(follows_others(submit.spec()));
      TRY(emit(submit.time()));
      for (const pb::Edit& edit : submit.edits()) {
        fact_.mutable_edited()->set_job(raw(job.id));
        fact_.mutable_edited()->set_submit(number);
        *fact_.mutable_edited()->mutable_edit() = edit;
        TRY(emit({}));
      }
    }
    if (job.gate.ByteSizeLong() > 0 || (job.submits() > 0 && has_gate(job.submit(0).spec()))) {
      fact_.mutable_gated()->set_job(raw(job.id));
      *fact_.mutable_gated()->mutable_gate() = job.gate;
      TRY(emit({}));
    }
    for (std::uint32_t number = 0; number < job.submits(); ++number) TRY(add_history(job, number));
    if (job.cancel_reason) fact_.mutable_history()->set_cancel_reason(*job.cancel_reason);
    fact_.mutable_history()->set_job(raw(job.id));
    fact_.mutable_history()->set_rounds(job.rounds);
    TRY(emit(job.last_ended_at));
    if (!job.opened_with || job.is_open) return {};
    fact_.mutable_closed()->set_job(raw(job.id));
    return emit(job.last_ended_at);
  }

  Result<> add_guest(const WorkerRecord& worker) {
    if (!worker.guest) return {};
    write_to(*fact_.mutable_hosted()->mutable_attempt(), *worker.guest);
    fact_.mutable_hosted()->add_workers(raw(worker.id));
    return emit({});
  }

  Result<> add(const QueueRecord& record, Keep keep) {
    *fact_.mutable_queue() = record.queue;
    TRY(emit({}));
    for (const auto* allocations : {&record.past, &record.open}) {
      for (const auto& [number, allocation] : *allocations) {
        if (allocation.is_gone() && keep != Keep::all) continue;
        *fact_.mutable_allocation() = allocation;
        TRY(emit({}));
      }
    }
    return {};
  }

  Result<> add(const pb::Cordon& cordon) {
    *fact_.mutable_cordon() = cordon;
    return emit({});
  }

  Result<> add_load(const Stint& worker) {
    pb::Activity busy = state_.timeline_of(worker).saved();
    if (busy.whole().empty()) return {};
    fact_.mutable_chronicled()->mutable_worker()->set_id(raw(worker.id));
    *fact_.mutable_chronicled()->mutable_worker()->mutable_busy() = std::move(busy);
    return emit({});
  }

  Result<> add_forecast(const Job& job) {
    pb::Forecast forecast = job.forecast.saved();
    if (forecast.marks().empty()) return {};
    fact_.mutable_chronicled()->mutable_job()->set_id(raw(job.id));
    *fact_.mutable_chronicled()->mutable_job()->mutable_forecast() = std::move(forecast);
    return emit({});
  }

  Result<> add(const Chronicle& chronicle) {
    for (const auto& [key, card] : chronicle.tenures.cards()) {
      *fact_.mutable_chronicled()->mutable_card() = card;
      TRY(emit({}));
    }
    *fact_.mutable_chronicled()->mutable_run() = chronicle.saved();
    return emit({});
  }

  Result<> add_parts(const Submit& submit, Token token) {
    for (std::uint32_t number = 0; number < submit.parts(); ++number) {
      *fact_.mutable_staged() = submit.part(number, token);
      TRY(emit({}));
    }
    return {};
  }

  Result<> flush() {
    Result<> written = write_(bytes_);
    bytes_.clear();
    return written;
  }

 private:
  Result<> add_opening(const Job& job) {
    fact_.mutable_submitted()->set_job(raw(job.id));
    pb::JobSpec& spec = *fact_.mutable_submitted()->mutable_spec();
    spec.set_opens(true);
    spec.set_name(job.name);
    spec.set_token(raw(job.opened_with.value()));
    if (job.max_fails) spec.set_max_fails(*job.max_fails);
    if (!job.environment.empty()) spec.mutable_task()->set_submitter_env(job.environment);
    return emit(job.submitted_at);
  }

  Result<> add_history(const Job& job, std::uint32_t number) {
    const TaskTable& tasks = job.submit(number).tasks;
    const auto emit_history = [&](WallTime time) {
      fact_.mutable_history()->set_job(raw(job.id));
      fact_.mutable_history()->set_is_chronicled(true);
      return emit(time);
    };
    for (std::uint32_t position = 0; position < tasks.touched(); ++position) {
      if (tasks.at(position) == tasks.untouched()) continue;
      pb::Fact::History& history = *fact_.mutable_history();
      add_task(job, {number, position}, history);
      if (history.tasks_size() + history.workers_size() == kTasksPerRecord) TRY(emit_history({}));
    }
    if (fact_.has_history()) TRY(emit_history({}));
    if (tasks.untouched().state == pb::WAITING) return {};
    fact_.mutable_history()->set_submit(number);
    fact_.mutable_history()->set_rest(tasks.untouched().state);
    return emit_history(job.last_ended_at);
  }

  void add_task(const Job& job, Place place, pb::Fact::History& history) {
    const TaskRecord record = job.at(place);
    const Attempt attempt{job.id, job.id_at(place), record.instance};
    const bool is_dying = has_ended(record.state) && job.holders.contains(record.worker) &&
                          state_.workers().at(record.worker).holds(attempt);
    if (is_dying || !fits_columns(job, attempt.task, record)) {
      (*history.add_tasks() = job.describe(place)).set_is_dying(is_dying);
      return;
    }
    write_to(*success_.mutable_attempt(), attempt);
    success_.set_started_at(to_unix_ns(record.started_at));
    success_.set_ran_for((record.ended_at - record.started_at).count());
    success_.mutable_usage()->set_cpu_seconds(record.cpu_seconds);
    success_.mutable_usage()->set_peak_kib(record.peak_kib);
    append(*history.mutable_finished(), success_);
    history.add_workers(raw(record.worker));
  }

  Result<> emit(WallTime time) {
    fact_.set_time(to_unix_ns(time));
    append_record(fact_, bytes_);
    fact_.Clear();
    return bytes_.size() < kPieceBytes ? Result<>{} : flush();
  }

  const State& state_;
  const std::function<Result<>(std::string_view)>& write_;
  pb::Fact fact_;
  pb::Progress success_;  // Kept for its allocations.
  std::string bytes_ = file_header();
};

}  // namespace

Result<> write_snapshot(const State& state, const std::function<Result<>(std::string_view)>& write,
                        Keep keep) {
  TOWLINE_CHECK(!state.former_workers().has_shed());
  const auto is_kept = [&](const Job& job) { return keep == Keep::all || !job.has_ended(); };
  std::set<WorkerId> mentioned;
  for (const auto& [id, job] : state.jobs()) {
    if (keep != Keep::all && is_kept(job)) mentioned.insert(job.workers.begin(), job.workers.end());
  }
  // An allocation is told to be over by its workers that have left.
  std::uint32_t before_crews = UINT32_MAX;
  for (const auto& [id, record] : state.queues().all()) {
    for (const auto& [number, allocation] : record.open) {
      before_crews = std::min(before_crews, allocation.after_worker());
    }
  }

  SnapshotWriter writer{state, write};
  TRY(writer.add_identity(state));
  std::vector<const Stint*> workers = state.stints();
  std::erase_if(workers, [&](const Stint* each) {
    return keep != Keep::all && each->departure && !mentioned.contains(each->id) &&
           raw(each->id) <= before_crews;
  });
  for (const Stint* worker : workers) TRY(writer.add(*worker));
  for (const auto& [id, record] : state.queues().all()) TRY(writer.add(record, keep));
  for (const auto& [card, cordon] : state.cordons()) TRY(writer.add(cordon));
  for (const auto& [id, job] : state.jobs()) {
    if (!is_kept(job)) continue;
    TRY(writer.add(job));
    TRY(writer.add_forecast(job));
  }
  for (const auto& [id, worker] : state.workers()) TRY(writer.add_guest(worker));
  for (const auto& [token, draft] : state.drafts()) TRY(writer.add_parts(draft, token));
  for (const Stint* worker : workers) TRY(writer.add_load(*worker));
  TRY(writer.add(state.chronicle()));
  return writer.flush();
}

}  // namespace towline::core::journal
