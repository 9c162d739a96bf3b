#include "sim/cluster.hpp"

#include <algorithm>

#include "core/model/resources.hpp"

namespace towline::sim {

namespace {

std::string describe_work(const core::State& state) {
  std::string text;
  for (const JobId id : state.unfinished_jobs()) {
    text += fmt::format("; job {} has {} waiting", raw(id), state.jobs().at(id).count(pb::WAITING));
  }
  for (const auto& [id, worker] : state.workers()) {
    for (const auto& [task, holding] : worker.held) {
      text += fmt::format("; worker {} holds {}@{}", raw(id), raw(task.job), raw(task.task));
    }
  }
  return text;
}

}  // namespace

pb::WorkerConfig worker_config(std::uint32_t cpus) {
  pb::WorkerConfig config;
  for (std::uint32_t cpu = 0; cpu < cpus; ++cpu) config.add_cpus(cpu);
  core::set_hardware(config, core::hardware_of(config));
  config.set_heartbeat(Duration{8s}.count());
  config.mutable_agent();
  config.set_knows_files(true);
  config.set_knows_policy(true);
  config.set_knows_own_specs(true);
  return config;
}

pb::JobSpec array_job(std::uint32_t tasks, Duration longest) {
  pb::JobSpec job;
  pb::IdRange& ids = *job.add_ids();
  ids.set_last(tasks - 1);
  ids.set_step(1);
  job.mutable_task()->set_cpus(1);
  set_program(*job.mutable_task(), longest, 0);
  return job;
}

Cluster::Cluster(std::uint64_t seed, bool is_traced) : timeline(seed, is_traced) { start_server(); }

WorkerProcess& Cluster::add_worker(pb::WorkerConfig config) {
  config.set_hostname(fmt::format("node{}", workers.size()));
  return *workers.emplace_back(std::make_unique<WorkerProcess>(network, referee, config));
}

ClientProcess& Cluster::add_client(Errand errand) {
  return *clients.emplace_back(
      std::make_unique<ClientProcess>(network, referee, std::move(errand)));
}

GpuBox& Cluster::add_box(std::uint32_t cards) {
  return *boxes.emplace_back(
      std::make_unique<GpuBox>(timeline, referee, fmt::format("box{}", boxes.size()), cards));
}

WorkerProcess& Cluster::add_worker_on(GpuBox& box) {
  return *workers.emplace_back(
      std::make_unique<WorkerProcess>(network, referee, box.config(), &box));
}

LeaseProcess& Cluster::add_lease(pb::LeaseRequest request) {
  return *leases.emplace_back(std::make_unique<LeaseProcess>(network, std::move(request)));
}

void Cluster::start_server() {
  if (!servers_.empty() && server().is_alive()) return;
  timeline.trace("the server starts");
  const auto call = [this](const core::ProviderCall& what, Manager::Reply reply) {
    manager.serve(what, std::move(reply));
    if (on_next_call) std::exchange(on_next_call, {})();
  };
  const auto call_cloud = [this](const core::CloudCall& what, Cloud::Reply reply) {
    cloud.serve(what, std::move(reply));
    if (on_next_call && what.kind == core::CloudCall::Kind::launch) {
      std::exchange(on_next_call, {})();
    }
  };
  servers_.push_back(std::make_unique<ServerProcess>(network, disk, referee,
                                                     ServerProcess::Providers{call, call_cloud}));
}

void Cluster::run_for(Duration span) {
  for (const Instant end = timeline.now() + span; timeline.step(end);) continue;
}

void Cluster::run_until(const std::function<bool()>& holds, Duration limit) {
  for (const Instant end = timeline.now() + limit; !holds();) {
    if (!timeline.step(end)) {
      require(false, "the cluster is stuck{}", describe_work(server().state()));
    }
  }
}

std::size_t Cluster::open_allocations() const {
  std::size_t open = 0;
  for (const auto& [id, queue] : referee.durable().queues().all()) open += queue.open.size();
  return open;
}

bool Cluster::is_at_rest() {
  const auto holds_nothing = [](const auto& entry) { return entry.second.is_idle(); };
  // Its client may have seen an earlier end.
  const auto is_retried = [](const auto& entry) {
    return entry.second.rounds > 0 && entry.second.unfinished() > 0;
  };
  return !referee.is_anything_alive() &&
         std::ranges::none_of(server().state().jobs(), is_retried) &&
         std::ranges::all_of(clients, &ClientProcess::is_done) && disk.unsynced().empty() &&
         std::ranges::all_of(server().state().workers(), holds_nothing);
}

void Cluster::settle() {
  run_until([this] {
    start_server();
    return is_at_rest() && snapshot_of(server().state()) == snapshot_of(referee.durable());
  });
  require(server().state().unfinished_jobs().empty(), "a job that nobody waits for is unfinished");
  require(server().state().chronicle().busy.cpus() == 0, "cpus stay busy in the charts");
  require_same(replay(disk.synced()), server().state(), "a restart");
}

}  // namespace towline::sim
