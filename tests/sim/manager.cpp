#include "sim/manager.hpp"

#include <algorithm>

#include "core/fleet/spec.hpp"

namespace towline::sim {
namespace {

using core::Standing;

constexpr Duration kKillWait = 3s;
constexpr Duration kWatchInterval = 500ms;

// A user's arguments replace the mark of some jobs, and a site's wrapper the script of others.
core::BatchJob as_listed(int id, const Manager::Job& job, Standing standing) {
  return {.id = std::to_string(id),
          .standing = standing,
          .detail = "as it stands",
          .name = job.name,
          .mark = id % 3 == 2 ? "the user's" : core::mark_of(job.allocation),
          .script = id % 3 == 0 ? "/site/wrapper" : core::script_path(job.allocation)};
}

// Half of them are another server's. PBS may write an id with its host.
core::BatchJob stranger_with(int id) {
  return {.id = fmt::format("{}.head", id),
          .standing = Standing::running,
          .name = "other",
          .mark = id % 2 == 0 ? core::mark_of(pb::Allocation{}) : "",
          .script = "/elsewhere/job.sh"};
}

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
  jobs_[id] = {allocation, core::job_name(call.queue, allocation), Duration{limits.idle_timeout()}};
  timeline_.trace("the manager takes job {} of queue {}, for {} nodes", id, allocation.queue(),
                  allocation.nodes());
  enqueue(id);
  check_for_leaks();
  return {{{allocation.number(), std::to_string(id), Standing::waiting}}};
}

// One list may lack every job.
core::ProviderAnswer Manager::list(const core::ProviderCall& call) {
  if (omits_next && !std::exchange(has_omitted_, true)) {
    timeline_.probe("jobs omitted from a list");
    return {};
  }
  const auto shown = show(call, timeline_.now() - timeline_.random.between(0s, lag));
  core::ProviderAnswer answer{core::Lineup{call, shown}.sightings()};
  for (const core::Sighting& seen : answer.sightings) {
    const auto asked = std::ranges::find(call.allocations, seen.number, &pb::Allocation::number);
    require(jobs_.at(std::stoi(seen.id)).allocation.token() == asked->token(),
            "job {} was taken for another allocation's", seen.id);
    if (asked->id().empty()) timeline_.probe("job found by its token");
  }
  return answer;
}

std::vector<core::BatchJob> Manager::show(const core::ProviderCall& call, Instant as_of) {
  std::vector<core::BatchJob> shown;
  for (const auto& [id, job] : jobs_) {
    const auto next = job.history.upper_bound(as_of);
    if (next == job.history.begin()) continue;
    if (!has_forgotten(job, as_of)) {
      shown.push_back(as_listed(id, job, std::prev(next)->second));
      if (reuses_ids && id % 4 == 0) shown.push_back(stranger_with(id));  // Of another PBS server.
    } else if (std::ranges::count(call.allocations, job.allocation.token(),
                                  &pb::Allocation::token) > 0) {
      timeline_.probe(reuses_ids ? "job's id given to a stranger" : "job forgotten");
      if (reuses_ids) shown.push_back(stranger_with(id));
    }
  }
  return shown;
}

bool Manager::has_forgotten(const Job& job, Instant as_of) const {
  return job.is_over() && job.history.rbegin()->first + memory <= as_of;
}

core::ProviderAnswer Manager::cancel(const core::ProviderCall& call) {
  const auto shown = show(call, timeline_.now());
  const core::Lineup lineup{call, shown};
  core::ProviderAnswer answer;
  for (const pb::Allocation& allocation : call.allocations) {
    answer.sightings.push_back({allocation.number(), allocation.id(), Standing::canceled});
    if (lineup.has_stranger_with_id_of(allocation)) continue;
    const int id = std::stoi(allocation.id());
    require(!reuses_ids || !has_forgotten(jobs_.at(id), timeline_.now()),
            "a stranger's job, {}, was canceled", id);
    const bool is_surplus =
        allocation.remark() == "it was no longer needed" && !call.queue.is_removed();
    if (is_surplus) timeline_.probe("surplus canceled");
    require(!is_surplus || std::ranges::none_of(jobs_.at(id).workers, &WorkerProcess::has_tasks),
            "promise 2: job {} was canceled as surplus while it ran a task", id);
    if (timeline_.now() >= ignores_cancels_until) end(id, Standing::canceled, true);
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
