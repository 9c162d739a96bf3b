// How a worker takes a task from its assignment to its result.
#include "base/containers.hpp"
#include "core/model/lease.hpp"
#include "core/model/messages.hpp"
#include "core/model/placeholders.hpp"
#include "core/model/spec.hpp"
#include "core/worker/worker.hpp"

namespace towline::core {
namespace {

constexpr Duration kObstacleMemory = 3s;

// Null if it is malformed.
std::shared_ptr<const pb::TaskSpec> spec_inheriting(const std::string& own_bytes,
                                                    const pb::TaskSpec& graph) {
  pb::TaskSpec own;
  if (!own.ParseFromString(own_bytes)) return nullptr;
  return std::make_shared<const pb::TaskSpec>(inherit(std::move(own), graph));
}

void tell(Reporter& reporter, Instant since, SprintNews news) {
  if (!news.start) return;
  reporter.add(since, news.laps);
  reporter.add(since, *std::move(news.start));
}

}  // namespace

void Worker::on_assign(Instant now, const pb::ToWorker::Assign& assign) {
  if (!welcomed_) return;  // It belongs to a registration that we have since repeated.
  const JobId job{assign.job()};
  if (assign.has_spec()) specs_[job] = std::make_shared<const pb::TaskSpec>(assign.spec());
  const auto* spec = find_in(specs_, job);
  if (spec == nullptr || assign.tasks().empty() || !assign.tasks(0).has_own_spec()) {
    return pool_.enqueue(now, assign, spec != nullptr ? *spec : nullptr);
  }
  pb::ToWorker::Assign single = assign;
  for (const pb::ToWorker::Assign::Task& task : assign.tasks()) {
    single.clear_tasks();
    *single.add_tasks() = task;
    pool_.enqueue(now, single, spec_inheriting(task.own_spec(), **spec));
  }
}

void Worker::on_stop(Instant now, const pb::ToWorker::Stop& stop) {
  std::set<Attempt> attempts;
  for (const pb::Attempt& attempt : stop.attempts()) attempts.insert(attempt_from(attempt));
  pool_.stop(now, attempts);
  for (const Attempt& attempt : attempts) {
    courier_->hurry(attempt);
    last_words_.set(attempt, std::max(now + kStopGrace, pool_.last_grace_end()) + kStopGrace);
  }
}

bool Worker::on_output(const Attempt& attempt, pb::Piece::Kind kind, std::string data) {
  if (streamer_.streams(attempt)) return streamer_.on_output(attempt, kind, std::move(data));
  return relay_.on_output(attempt, kind, std::move(data));
}

void Worker::on_exit(Instant now, const Attempt& attempt, pb::Outcome outcome) {
  if (outcome.kind() == pb::Outcome::NO_ROOM) {
    if (obstacle_.empty()) {
      obstacle_ = outcome.message();
      effects_.notes.push_back(
          {Level::warn, fmt::format("Tasks wait for room on this machine: {}", obstacle_)});
    }
    obstacle_over_at_ = now + kObstacleMemory;
    streamer_.abandon(attempt);
    courier_->abandon(attempt);
  }
  pool_.on_exit(now, attempt, std::move(outcome));
}

// The look has waited in the report's place.
void Worker::on_laps(Now now, SprintId sprint, const std::vector<Lap>& laps) {
  tell(reporter_, now.instant - Reporter::kLongestWait, pool_.on_laps(now, sprint, laps));
}

// Its news is no later than if the sprint had gone on.
void Worker::on_sprint_end(Now now, SprintId sprint, const std::vector<Lap>& laps) {
  const Instant due_at = pool_.last_look_at_sprints() + kLongestUnseen;
  tell(reporter_, std::min(now.instant, due_at - Reporter::kLongestWait),
       pool_.on_sprint_end(now, sprint, laps));
}

void Worker::on_written(Instant now, const std::string& directory, const Result<>& written) {
  for (const Attempt& attempt : streamer_.on_written(directory, written)) {
    pool_.fail(now, attempt, pb::Outcome::OUTPUT_LOST);
  }
}

void Worker::settle_tasks(Now now) {
  const Instant instant = now.instant;
  if (instant >= obstacle_over_at_) obstacle_.clear();
  pool_.on_deadline(now);
  if (leaving_ || drain_) pool_.clear_queue();
  for (const Attempt& attempt : pool_.take_withdrawn()) courier_->abandon(attempt);
  while (auto result = pool_.take_result(instant)) {
    // It is still running as far as the server goes, so that our leaving counts against it.
    if (leaving_ && result->outcome().kind() == pb::Outcome::STOPPED &&
        result->outcome().code() == 0) {
      streamer_.abandon(attempt_from(result->attempt()));
      courier_->abandon(attempt_from(result->attempt()));
    } else {
      streamer_.on_exit(instant, *std::move(result));
    }
  }
  while (const auto attempt = last_words_.take_due(instant)) {
    streamer_.hurry(*attempt);
    relay_.discard(*attempt);
    if (pool_.is_running(*attempt)) last_words_.set(*attempt, instant + kStopGrace);
  }
  for (pb::Progress& result : streamer_.take_results()) relay_.on_exit(instant, std::move(result));
  for (pb::Progress& result : relay_.take_results()) courier_->on_exit(std::move(result));
  for (pb::Progress& result : courier_->take_results()) {
    last_words_.erase(attempt_from(result.attempt()));
    reporter_.add(instant, std::move(result));
  }
  reporter_.add_returned(instant, pool_.take_returned());
  start_tasks(now);
  effects_.write = streamer_.take_writes(now, site_.server_uid);
}

void Worker::start_tasks(Now now) {
  std::set<JobId> held_back = relay_.full_jobs();
  held_back.merge(streamer_.full_jobs());
  effects_.start = pool_.start_tasks(now, site_, held_back);
  fetch_inputs(now);
  reporter_.add_returned(now.instant, pool_.take_returned());
  for (const auto& [attempt, launch] : effects_.start) {
    const Assignment& task = pool_.task_of(attempt);
    const std::shared_ptr<const pb::TaskSpec>& spec = task.batch->spec;
    if (launch.has_stdin()) effects_.inputs[attempt] = {spec, &spec->input()};
    if (launch.out().kind() == pb::Sink::STREAM || launch.err().kind() == pb::Sink::STREAM) {
      streamer_.on_start(attempt, task.folder.empty()
                                      ? stream_dir_of(*spec, attempt.job, site_.server_uid)
                                      : path_below(task.folder, kStreamFolder));
    }
    last_words_.erase(attempt);
    if (task.is_on_probation()) reporter_.expedite(attempt);
    reporter_.add(now.instant, make_progress(attempt, now.wall));
  }
  effects_.sprints = pool_.take_sprint_orders();
  for (const auto& [first, launch, lineup] : effects_.sprints.starts) {
    const std::shared_ptr<const pb::TaskSpec>& spec = pool_.task_of(first).batch->spec;
    if (launch.has_stdin()) effects_.inputs[first] = {spec, &spec->input()};
    last_words_.erase(first);
    for (const Attempt& attempt : lineup.attempts) last_words_.erase(attempt);
    reporter_.add(now.instant, make_progress(first, now.wall));
  }
  for (const SprintLineup& lineup : effects_.sprints.lineups) {
    for (const Attempt& attempt : lineup.attempts) last_words_.erase(attempt);
  }
}

void Worker::fetch_inputs(Now now) {
  for (const Attempt& attempt : pool_.take_unfurnished()) {
    const Assignment& task = pool_.task_of(attempt);
    courier_->fetch(
        attempt,
        {task.folder, plan_files(task.spec(), attempt, task.entry, site_.server_uid).value()});
  }
  for (const auto& [attempt, trouble] : courier_->take_arrivals(now.instant)) {
    if (!trouble) {
      effects_.start.push_back(pool_.begin(now, attempt));
    } else if (trouble->kind() == pb::FileTrouble::UNWANTED) {
      pool_.stop(now.instant, {attempt});
    } else {
      pool_.fail_to_begin(now, attempt, {trouble->message()});
    }
  }
  for (const Attempt& attempt : pool_.take_withdrawn()) courier_->abandon(attempt);
}

}  // namespace towline::core
