#include "sim/cloud_workers.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "core/cloud/joining.hpp"
#include "sim/cluster.hpp"

namespace towline::sim {

void CloudWorkers::boot(Cloud::Instance& instance) {
  using enum core::Admission::Verdict;
  if (instance.is_ending()) return;
  const ServerProcess& server = cluster_.server();
  core::Admission admission{too_early};
  if (server.is_alive()) {
    admission = core::judge_join(server.state().queues(), core::JoinClaim::of(instance.order),
                                 instance.facts.id, server.now().wall);
  }
  if (admission.verdict == too_early) {
    return cluster_.timeline.after(1s, [this, &instance] { boot(instance); });
  }
  if (admission.verdict == refused) {
    cluster_.timeline.trace("{} may not join: {}", instance.facts.id, admission.reason);
    return shut_down(instance);
  }
  pb::WorkerConfig config = node;
  config.set_manager(pb::WorkerConfig::EC2);
  config.set_manager_job(instance.facts.id);
  config.set_time_limit(instance.order.life());
  config.set_idle_timeout(instance.order.idle_timeout());
  workers_[instance.facts.id] = &cluster_.add_worker(config);
  watch(instance);
}

void CloudWorkers::watch(Cloud::Instance& instance) {
  cluster_.timeline.after(500ms, [this, &instance] {
    worker_on(instance)->is_alive() ? watch(instance) : shut_down(instance);
  });
}

void CloudWorkers::shut_down(Cloud::Instance& instance) {
  if (shuts_down) cluster_.cloud.end(instance, "Client.InstanceInitiatedShutdown", true);
}

void CloudWorkers::warn(Cloud::Instance& instance) {
  WorkerProcess* worker = worker_on(instance);
  if (worker != nullptr && worker->is_alive()) {
    worker->signal_node(cluster_.timeline.random.between(0s, 100ms));
  }
}

void CloudWorkers::power_off(Cloud::Instance& instance) {
  if (WorkerProcess* worker = worker_on(instance)) worker->kill(true);
}

void CloudWorkers::give_spot_notice(Cloud::Instance& instance, Duration notice) {
  if (WorkerProcess* worker = worker_on(instance)) worker->drain(notice * 5 / 6);
  cluster_.timeline.after(notice, [this, &instance] {
    cluster_.cloud.end(instance, "Server.SpotInstanceTermination", false);
  });
}

void CloudWorkers::excuse_all() {
  for (Cloud::Instance& instance : cluster_.cloud.instances) instance.is_expendable = true;
  for (const auto& [id, record] : cluster_.server().state().queues().all()) {
    excused_orders_.insert(record.queue.order().token());
  }
}

WorkerProcess* CloudWorkers::worker_on(const Cloud::Instance& instance) const {
  WorkerProcess* const* worker = find_in(workers_, instance.facts.id);
  return worker != nullptr ? *worker : nullptr;
}

bool CloudWorkers::is_in_use(const Cloud::Instance& instance) const {
  const WorkerProcess* worker = worker_on(instance);
  return worker != nullptr && worker->is_alive() && worker->id() != WorkerId{};
}

bool CloudWorkers::is_needed(const Cloud::Instance& instance) const {
  if (excused_orders_.contains(instance.facts.token)) return false;
  const WorkerProcess* worker = worker_on(instance);
  return worker == nullptr || (worker->is_alive() && !worker->has_left());
}

const core::Queues& CloudWorkers::durable() const { return cluster_.referee.durable().queues(); }

pb::Request add_cloud_queue(const pb::Recipe& recipe, std::uint32_t per_launch, std::uint32_t cap,
                            Duration walltime, Duration idle_timeout) {
  pb::Request request = add_queue(1, per_launch, cap, walltime, idle_timeout);
  request.mutable_fleet()->mutable_spec()->set_manager(pb::WorkerConfig::EC2);
  *request.mutable_fleet()->mutable_spec()->mutable_recipe() = recipe;
  return request;
}

}  // namespace towline::sim
