#include "sim/worker_process.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "core/model/lease.hpp"
#include "core/model/messages.hpp"
#include "node/roles.hpp"
#include "sim/task_files.hpp"

namespace towline::sim {
namespace {

// More than a worker holds before it pauses a task.
constexpr std::size_t kBytesPerRead = 530'000;

}  // namespace

std::string output_of(const Attempt& attempt) {
  if (raw(attempt.task) % 5 == 4) return "";
  const bool is_verbose = raw(attempt.job) == 2 && raw(attempt.task) == 3;
  return fmt::format("task {} of job {}, instance {}\n", raw(attempt.task), raw(attempt.job),
                     attempt.instance) +
         std::string(is_verbose ? 2 * kBytesPerRead : 0, 'x');
}

WorkerProcess::WorkerProcess(Network& network, Referee& referee, const pb::WorkerConfig& config,
                             GpuBox* box)
    : Process(network, node::kWorkerRole),
      network_(network),
      referee_(referee),
      box_(box),
      token_(Token{timeline.random.nonzero()}),
      worker_(now().instant, token_, config, "towline",
              {.folder = config.no_shared_disk() ? fmt::format("{}/", kPrivateFolder) : ""}),
      uplink_(now().instant, endpoint, node::dial_options_for(config, {})) {
  own_files_.keeps_all_inputs = config.input_cache_bytes() == UINT64_MAX;
  if (config.has_time_limit() || config.has_idle_timeout()) excuse();
  if (config.on_server_lost() == pb::WorkerConfig::FINISH_RUNNING) {
    referee_.on_worker_unleashed(token_);
  }
}

WorkerProcess::WorkerProcess(Network& network, Referee& referee, Token token)
    : Process(network, node::kWorkerRole),
      network_(network),
      referee_(referee),
      token_(token),
      worker_(core::Worker::posthumous(now().instant, token)),
      uplink_(now().instant, endpoint, {}),
      is_excused_(true),
      owes_notice_(false) {}

void WorkerProcess::interrupt() {
  excuse();
  post([this] { worker_.shut_down(now().instant, "interrupted", false); });
}

void WorkerProcess::signal_node(Duration moment) {
  while (!tasks_.empty()) {
    end_task(Attempt{tasks_.begin()->first}, core::make_outcome(pb::Outcome::SIGNALED, 15));
  }
  end_agent();
  timeline.after(moment, [this] { interrupt(); });
}

void WorkerProcess::drain(Duration notice) {
  timeline.probe("spot notice heeded");
  excuse();
  post([this, notice] { worker_.drain(now().instant + notice, "a spot notice"); });
}

void WorkerProcess::on_fault() {
  const Duration lease = core::lease_of(worker_.config());
  if (lease != 0s && lease < core::kDefaultReconnectTimeout) excuse();
}

void WorkerProcess::step() {
  const core::WorkerEffects effects = node::step_worker(now(), uplink_, worker_);
  for (const pb::FromWorker& message : effects.send) {
    referee_.on_worker_sends(token_, message);
    if (message.has_leave()) referee_.on_worker_gone(token_);
    has_left_ = has_left_ || message.has_leave();
    if (!message.report().returned().empty()) timeline.probe("tasks given back");
    if (message.has_parked()) timeline.probe("results parked");
    if (message.registration().held_size() > 0) timeline.probe("tasks adopted");
  }
  id_ = effects.registered.value_or(id_);
  if (effects.watchdog) arm_watchdog(*effects.watchdog);
  for (const auto& [attempt, launch] : effects.start) start(attempt, launch);
  carry_out(effects.sprints);
  for (const core::SprintId sprint : effects.cut) cut(sprint);
  for (const Attempt& attempt : effects.stop) {
    if (!tasks_.contains(attempt)) continue;
    check_stop(attempt);
    timeline.after(timeline.random.between(0s, core::kStopGrace), [this, attempt] {
      end_task(attempt, core::make_outcome(pb::Outcome::SIGNALED, 2));
    });
  }
  for (const core::DrainOrder& order : effects.drain) drain(order);
  for (const core::SignalOrder& order : effects.signal) signal(order);
  if (effects.polls_cards) poll_cards();
  for (const Attempt& attempt : effects.resume_output) {
    timeline.probe("output paused");
    if (Task* task = find_in(tasks_, attempt)) task->is_paused = false;
    write_output(attempt, kBytesPerRead);
  }
  if (effects.agent.start) start_agent(effects.agent.attempt);
  if (effects.agent.stop) stop_agent(effects.agent.attempt);
  for (const core::StreamWrite& write : effects.write) write_stream(write.directory);
  for (const core::disk::Job& job : effects.disk) start_disk_job(job);
  if (!effects.exit) return;
  timeline.trace("worker {} exits: {}", raw(id_), effects.exit->reason);
  require(is_excused_ || may_leave_, "promise 2: worker {} left without cause: {}", raw(id_),
          effects.exit->reason);
  if (effects.exit->reason.starts_with("no contact")) timeline.probe("lease ran out");
  if (effects.exit->reason.contains("idle")) timeline.probe("idle timeout");
  if (may_leave_ && !is_excused_) timeline.probe("worker drained");
  owes_notice_ = effects.exit->owes_notice;
  exit();
}

void WorkerProcess::start_disk_job(const core::disk::Job& job) {
  own_files_.start(
      timeline, job.work, [this] { return is_alive(); },
      [this, number = job.number](const core::disk::Answer& answer) {
        // What is dropped to make room has to be fetched again.
        if (!answer) own_files_.keeps_all_inputs = false;
        post([=, this] { worker_.on_disk_done(now().instant, number, answer); });
      });
}

void WorkerProcess::check_tidiness() const {
  if (!is_alive() || is_frozen()) return;
  sim::check_tidiness(own_files_, worker_.config().input_cache_bytes());
}

void WorkerProcess::check_stop(const Attempt& attempt) const {
  const Task& task = tasks_.at(attempt);
  const bool has_lost_output = task.is_streamed && has_failed_a_write_;
  referee_.on_stop(attempt,
                   is_excused_ || has_lost_output || is_due(task.time_limit, timeline.now()));
}

// Without a reason, it is the stop of a task that has asked for a signal or a grace.
void WorkerProcess::drain(const core::DrainOrder& order) {
  // If it has just ended, the worker has not heard that yet.
  if (!order.why.empty()) referee_.on_drained(order.attempt);
  if (!tasks_.contains(order.attempt)) return;
  timeline.trace("{} is drained: {}", core::name_of(order.attempt),
                 order.kills ? "killed" : order.why);
  signals.push_back(order.kills ? kSigKill : order.signal);
  if (box_ != nullptr) box_->on_drain(now().wall, order);
  if (order.kills) return end_task(order.attempt, core::make_outcome(pb::Outcome::SIGNALED, 9));
  if (order.why.empty()) check_stop(order.attempt);
  const Duration by_chance = timeline.random.between(0s, 3s);
  timeline.after(
      box_ != nullptr ? box_->drain_time.value_or(by_chance) : stop_time.value_or(by_chance),
      [this, attempt = order.attempt] { end_task(attempt, {}); });
}

void WorkerProcess::signal(const core::SignalOrder& order) {
  const Task* task = find_in(tasks_, order.attempt);
  if (task == nullptr) return;
  timeline.trace("{} gets signal {}", core::name_of(order.attempt), order.signal);
  signals.push_back(order.signal);
  if (order.signal != kSaveSignal) return;
  if (is_excused_) referee_.on_warned(order.attempt);
  if (!task->outcome && referee_.programs().save(order.attempt.key(), task->launch,
                                                 timeline.now() - task->started_at)) {
    timeline.probe("checkpoint saved");
    conclude(order.attempt, core::make_outcome(pb::Outcome::EXITED, kGoOnLater));
  }
}

// A driver that hangs gives what was true before.
void WorkerProcess::poll_cards() {
  const Instant answers_at = std::max(timeline.now(), box_->hangs_until);
  timeline.at(answers_at + timeline.random.between(0s, 10ms), [this, readings = box_->read()] {
    post([this, readings] { worker_.on_card_readings(now().instant, readings); });
  });
}

void WorkerProcess::start(const Attempt& attempt, pb::Launch launch) {
  timeline.trace("worker {} starts {}@{}.{}", raw(id_), raw(attempt.job), raw(attempt.task),
                 attempt.instance);
  if (timeline.now() < exhausted_until_) {
    timeline.probe("no room for a task");
    referee_.on_no_room(attempt);
    return go_on_from(attempt, core::make_outcome(pb::Outcome::NO_ROOM), 0s);
  }
  if (box_ != nullptr) {
    const pb::TaskSpec& spec = referee_.durable().jobs().at(attempt.job).submit(0).spec().task();
    box_->on_launch(now().wall, attempt, spec, launch);
    *launch.mutable_args() = spec.args();
  }
  referee_.on_launch(token_, worker_.config(), attempt, launch);
  if (attempt.instance > 0) timeline.probe("task ran again");
  if (launch.files_size() > 0) timeline.probe("multi-node task");
  const bool is_piped =
      launch.out().kind() == pb::Sink::RELAY || launch.out().kind() == pb::Sink::STREAM;
  tasks_[attempt] = {
      launch.args(2) != "0" ? timeline.now() + Duration{std::stoll(launch.args(2))} : Deadline{},
      is_piped ? output_of(attempt) : "", launch.out().kind() == pb::Sink::STREAM};
  require(worker_.config().knows_files() || launch.inputs().empty(),
          "an older worker was given a task with files");
  use_inputs(files(), launch);
  tasks_[attempt].launch = launch;
  tasks_[attempt].started_at = timeline.now();

  const Programs::Course course =
      referee_.programs().plan(timeline.random, attempt.key(), launch, defect);
  if (course.outcome.kind() == pb::Outcome::OUT_OF_MEMORY) timeline.probe("out of memory");
  timeline.after(course.runs_for / 2, [this, attempt] { write_output(attempt, 9); });
  timeline.after(course.runs_for,
                 [this, attempt, outcome = course.outcome] { conclude(attempt, outcome); });
}

void WorkerProcess::conclude(const Attempt& attempt, const pb::Outcome& outcome) {
  Task* task = find_in(tasks_, attempt);
  if (task == nullptr || task->outcome) return;
  task->outcome = outcome;
  write_output(attempt, kBytesPerRead);
}

void WorkerProcess::write_output(const Attempt& attempt, std::size_t bytes) {
  Task* task = find_in(tasks_, attempt);
  if (task == nullptr || task->is_paused) return;
  if (task->unwritten.empty()) {
    if (task->outcome) {
      write_outputs(files(), attempt, task->launch);
      end_task(attempt, pb::Outcome{*task->outcome});
    }
    return;
  }
  task->is_paused = true;  // Until the worker has read this.
  post([this, attempt, data = task->unwritten.substr(0, bytes)] {
    Task* reading = find_in(tasks_, attempt);
    if (!worker_.on_output(attempt, pb::Piece::OUT, data) || reading == nullptr) return;
    reading->is_paused = false;
    if (reading->outcome) write_output(attempt, kBytesPerRead);
  });
  task->unwritten.erase(0, bytes);
}

void WorkerProcess::write_stream(const std::string& directory) {
  timeline.probe("output streamed");
  timeline.after(timeline.random.between(0s, timeline.random.one_in(20) ? 3s : 1ms), [=, this] {
    const Result<> written = timeline.random.one_in(50) ? fail("the disk is full") : Result<>{};
    has_failed_a_write_ |= !written;
    post([=, this] { worker_.on_written(now().instant, directory, written); });
  });
}

void WorkerProcess::end_task(const Attempt& attempt, const pb::Outcome& outcome) {
  const auto ended = tasks_.extract(attempt);
  if (!ended) return;
  if (box_ != nullptr) box_->on_end(attempt);
  const bool is_its_own =
      outcome.kind() == pb::Outcome::EXITED || outcome.kind() == pb::Outcome::NOT_STARTED;
  referee_.on_exit(attempt, is_its_own ? std::optional{outcome} : std::nullopt);
  go_on_from(attempt, outcome, timeline.now() - ended.mapped().started_at);
}

void WorkerProcess::start_agent(const Attempt& attempt) {
  timeline.trace("worker {} starts an agent for {}", raw(id_), core::name_of(attempt));
  if (timeline.now() < exhausted_until_) {
    return post([this] {
      worker_.guest().on_exit(now().instant, core::make_outcome(pb::Outcome::NO_ROOM));
    });
  }
  agent_ = referee_.on_agent_start(token_, attempt);
  const Duration delay = timeline.random.between(0s, timeline.random.one_in(5) ? 2s : 5ms);
  const std::string state{timeline.random.one_in(2) ? core::kAgentIsBusy : core::kAgentIsIdle};
  timeline.after(delay, [=, this, agent = agent_] {
    if (agent != agent_) return;
    post([=, this] { worker_.guest().on_output(pb::Piece::OUT, agent + "\n" + state); });
    // Its commands do not run for ever.
    timeline.after(10s, [=, this] {
      if (agent != agent_) return;
      post([this] { worker_.guest().on_output(pb::Piece::OUT, {&core::kAgentIsIdle, 1}); });
    });
  });
}

void WorkerProcess::stop_agent(const Attempt& attempt) {
  timeline.probe(referee_.launches_of(attempt.key()) > 0 ? "agent stopped" : "muster called off");
  referee_.on_agent_stop(attempt, is_excused_);
  const Duration delay = timeline.random.one_in(3) ? core::kStopGrace : 5ms;
  timeline.after(timeline.random.between(0s, delay), [this, agent = agent_] {
    if (agent == agent_) end_agent();
  });
}

void WorkerProcess::end_agent() {
  if (std::exchange(agent_, "").empty()) return;
  timeline.trace("worker {}'s agent is gone", raw(id_));
  referee_.agents().on_exit(token_);
  post([this] { worker_.guest().on_exit(now().instant, {}); });
}

void WorkerProcess::arm_watchdog(Instant deadline) {
  watchdog_ = deadline;
  if (deadline == Instant::max()) return;
  timeline.at(on_timeline(deadline), [this, deadline] {
    if (watchdog_ != deadline || !is_alive()) return;
    require(is_excused_, "promise 2: the watchdog killed worker {} without cause", raw(id_));
    timeline.probe("watchdog fired");
    kill();
  });
}

void WorkerProcess::on_death(bool silently) {
  while (!tasks_.empty()) {
    end_task(Attempt{tasks_.begin()->first}, core::make_outcome(pb::Outcome::SIGNALED, 9));
  }
  end_agent();
  referee_.on_worker_gone(token_);
  if (owes_notice_ && !silently) keeper_.reset(new WorkerProcess{network_, referee_, token_});
}

}  // namespace towline::sim
