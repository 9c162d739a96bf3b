// The user data of a queue's instances: it joins, runs a worker, and shuts down.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "sim/cloud.hpp"
#include "sim/worker_process.hpp"

namespace towline::sim {

class Cluster;

class CloudWorkers final : public Cloud::Guests {
 public:
  explicit CloudWorkers(Cluster& cluster) : cluster_(cluster) {}

  // It is taken after `notice`.
  void give_spot_notice(Cloud::Instance& instance, Duration notice);
  // The server is being stopped, so what it has or has ordered may go.
  void excuse_all();
  [[nodiscard]] WorkerProcess* worker_on(const Cloud::Instance& instance) const;

  pb::WorkerConfig node;
  bool shuts_down = true;

 private:
  void boot(Cloud::Instance& instance) override;
  void warn(Cloud::Instance& instance) override;
  void power_off(Cloud::Instance& instance) override;
  [[nodiscard]] bool is_in_use(const Cloud::Instance& instance) const override;
  [[nodiscard]] bool is_needed(const Cloud::Instance& instance) const override;
  [[nodiscard]] const core::Queues& durable() const override;

  void watch(Cloud::Instance& instance);
  void shut_down(Cloud::Instance& instance);

  Cluster& cluster_;
  std::map<std::string, WorkerProcess*> workers_;  // By instance id.
  std::set<std::uint64_t> excused_orders_;
};

pb::Request add_cloud_queue(const pb::Recipe& recipe, std::uint32_t per_launch, std::uint32_t cap,
                            Duration walltime, Duration idle_timeout);

}  // namespace towline::sim
