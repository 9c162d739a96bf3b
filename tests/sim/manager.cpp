#include "sim/manager.hpp"

#include <algorithm>

#include "core/fleet/spec.hpp"

namespace towline::sim {
namespace {

using core::Standing;

constexpr Duration kKillWait = 3s;
constexpr Duration kWatchInterval = 500ms;

}  // namespace

Manager::Manager(Timeline& timeline, const Referee& referee,
                 std::function<WorkerProcess&(pb::WorkerConfig)> add_worker)
    : timeline_(timeline), referee_(referee), add_worker_(std::move(add_worker)) {}

// A call whose reply is lost may take effect only after its caller has given up.
void Manager::serve(const core::ProviderCall& call, Reply reply) {
  ++calls;
  check_for_leaks();
  Random& random = timeline_.random;
  if (timeline_.now() < down_until) {
    return timeline_.after(random.between(0s, 2s), [reply = std::move(reply)] {
      reply({.error = "the controller is down", .is_refusal = true});
    });
  }
  const bool is_lost = timeline_.now() < loses_replies_until;
  if (is_lost) {
    timeline_.after(random.between(0s, random.one_in(4) ? kTuning.call_timeout : 1s),
                    [reply] { reply({.error = "timed out"}); });
    if (random.one_in(3)) return;
  }
  timeline_.after(random.between(0s, is_lost ? kTuning.lag / 2 : 100ms), [=, this] {
    using Kind = core::ProviderCall::Kind;
    if (call.kind == Kind::launch && is_lost) timeline_.probe("launch reply lost");
    core::ProviderAnswer answer;
    if (call.kind == Kind::launch) answer = launch(call);
    if (call.kind == Kind::list && !is_lost) answer = list(call);
    if (call.kind == Kind::cancel) answer = cancel(call);
    if (!is_lost) timeline_.after(timeline_.random.between(0s, 100ms), [=] { reply(answer); });
  });
}

core::ProviderAnswer Manager::launch(const core::ProviderCall& call) {
  const pb::Allocation& allocation = call.allocations.at(0);
  const pb::QueueLimits& limits = call.queue.spec().limits();
  std::uint32_t nodes = allocation.nodes();
  std::uint32_t waiting = 1;
  for (const auto& [id, job] : jobs_) {
    require(job.allocation.token() != allocation.token(), "job {} was submitted twice", id);
    if (job.is_over() || job.allocation.queue() != allocation.queue()) continue;
    nodes += job.allocation.nodes();
    waiting += job.has_started ? 0 : 1;
  }
  require(
      call.queue.is_trial() || (nodes <= core::worker_cap(limits) && waiting <= limits.backlog() &&
                                allocation.nodes() <= limits.max_workers_per_alloc()),
      "queue {} is over its limits, with {} nodes and {} waiting", call.queue.id(), nodes, waiting);

  const int id = static_cast<int>(jobs_.size()) + 1;
  jobs_[id] = {allocation, Duration{limits.idle_timeout()}};
  timeline_.trace("the manager takes job {} of queue {}, for {} nodes", id, allocation.queue(),
                  allocation.nodes());
  enqueue(id);
  check_for_leaks();
  return {{{allocation.number(), std::to_string(id), Standing::waiting}}};
}

// One list may lack every job.
core::ProviderAnswer Manager::list(const core::ProviderCall& call) {
  core::ProviderAnswer answer;
  if (omits_next && !std::exchange(has_omitted_, true)) {
    timeline_.probe("jobs omitted from a list");
    return answer;
  }
  const Instant as_of = timeline_.now() - timeline_.random.between(0s, lag);
  for (const pb::Allocation& asked : call.allocations) {
    for (const auto& [id, job] : jobs_) {
      const auto next = job.history.upper_bound(as_of);
      if (job.allocation.token() != asked.token() || next == job.history.begin()) continue;
      const auto& [since, standing] = *std::prev(next);
      if (standing >= Standing::completed && since + memory <= as_of) {
        timeline_.probe("job forgotten");
        continue;
      }
      if (asked.id().empty()) timeline_.probe("job found by its token");
      answer.sightings.push_back({asked.number(), std::to_string(id), standing, "as it stands"});
    }
  }
  return answer;
}

core::ProviderAnswer Manager::cancel(const core::ProviderCall& call) {
  core::ProviderAnswer answer;
  for (const pb::Allocation& allocation : call.allocations) {
    const int id = std::stoi(allocation.id());
    const bool is_surplus =
        allocation.remark() == "it was no longer needed" && !call.queue.is_removed();
    if (is_surplus) timeline_.probe("surplus canceled");
    require(!is_surplus || std::ranges::none_of(jobs_.at(id).workers, &WorkerProcess::has_tasks),
            "promise 2: job {} was canceled as surplus while it ran a task", id);
    if (timeline_.now() >= ignores_cancels_until) end(id, Standing::canceled, true);
    answer.sightings.push_back({allocation.number(), allocation.id(), Standing::canceled});
  }
  return answer;
}

void Manager::enqueue(int id) {
  jobs_.at(id).history.emplace(timeline_.now(), Standing::waiting);
  const Duration delay = jobs_.at(id).has_started ? requeue_delay : 0s;
  later(id, delay + timeline_.random.between(0s, longest_wait), [=, this] { start(id); });
}

void Manager::start(int id) {
  Job& job = jobs_.at(id);
  timeline_.trace("job {} starts", id);
  job.history.emplace(timeline_.now(), Standing::running);
  job.has_started = true;
  if (timeline_.now() < broken_until) {
    timeline_.probe("job without a worker");
    return later(id, timeline_.random.one_in(8) ? 1h : 1s,
                 [=, this] { end(id, Standing::failed, false); });
  }
  pb::WorkerConfig config = node;
  config.set_manager(pb::WorkerConfig::SLURM);
  config.set_manager_job(std::to_string(id));
  config.set_group(config.manager_job());
  config.set_time_limit(job.allocation.life());
  config.set_idle_timeout(job.idle_timeout.count());
  for (std::uint32_t each = 0; each < job.allocation.nodes(); ++each) {
    later(id, timeline_.random.between(0s, 400ms),
          [=, this] { jobs_.at(id).workers.push_back(&add_worker_(config)); });
  }
  watch(id, timeline_.now() + Duration{job.allocation.life()});
}

void Manager::watch(int id, Instant ends_at) {
  later(id, kWatchInterval, [=, this] {
    if (std::ranges::none_of(jobs_.at(id).workers, &Process::is_alive)) {
      return end(id, Standing::completed, false);
    }
    timeline_.now() < ends_at ? watch(id, ends_at) : end(id, Standing::expired, true);
  });
}

void Manager::evict(Standing standing, bool with_warning) {
  std::vector<int> running;
  for (const auto& [id, job] : jobs_) {
    if (job.standing() == Standing::running) running.push_back(id);
  }
  if (!running.empty()) {
    end(running[timeline_.random.below(running.size())], standing, with_warning);
  }
}

// It shows as running until its processes are gone.
void Manager::end(int id, Standing standing, bool with_warning) {
  Job& job = jobs_.at(id);
  if (job.is_over() || std::exchange(job.is_ending, true)) return;
  ++job.run;
  for (WorkerProcess* worker : job.workers) {
    if (with_warning && worker->is_alive()) {
      worker->signal_node(timeline_.random.between(0s, 100ms));
    }
  }
  later(id, with_warning && !job.workers.empty() ? kKillWait : 0s, [=, this] {
    Job& ended = jobs_.at(id);
    timeline_.trace("job {} ends its run as {}", id, raw(standing));
    for (WorkerProcess* worker : std::exchange(ended.workers, {})) worker->kill(true);
    ended.is_ending = false;
    ended.history.emplace(timeline_.now(), standing);
    if (standing != Standing::waiting) return;
    timeline_.probe("job requeued");
    enqueue(id);
  });
}

void Manager::later(int id, Duration delay, std::function<void()> event) {
  timeline_.after(delay, [this, id, run = jobs_.at(id).run, event = std::move(event)] {
    if (jobs_.at(id).run == run) event();
  });
}

void Manager::check_for_leaks() const {
  for (const auto& [id, job] : jobs_) {
    const pb::Allocation* known =
        referee_.durable().queues().find(QueueId{job.allocation.queue()}, job.allocation.number());
    require(job.is_over() || (known != nullptr && known->token() == job.allocation.token()),
            "promise 5: job {} lives, and the server's disk does not have it", id);
  }
}

std::size_t Manager::living() const {
  return std::ranges::count_if(jobs_, [](const auto& entry) { return !entry.second.is_over(); });
}

pb::Request add_queue(std::uint32_t backlog, std::uint32_t nodes, std::uint32_t cap,
                      Duration walltime, Duration idle_timeout) {
  pb::Request request = about_queue(0, pb::FleetRequest::ADD);
  pb::QueueSpec& spec = *request.mutable_fleet()->mutable_spec();
  spec.set_manager(pb::WorkerConfig::SLURM);
  spec.mutable_limits()->set_backlog(backlog);
  spec.mutable_limits()->set_max_workers_per_alloc(nodes);
  spec.mutable_limits()->set_max_worker_count(cap);
  spec.mutable_limits()->set_walltime(walltime.count());
  spec.mutable_limits()->set_idle_timeout(idle_timeout.count());
  return request;
}

pb::Request about_queue(std::uint32_t queue, pb::FleetRequest::Verb verb) {
  pb::Request request;
  request.mutable_fleet()->set_queue(queue);
  request.mutable_fleet()->set_verb(verb);
  request.mutable_fleet()->set_is_forced(true);
  return request;
}

}  // namespace towline::sim
