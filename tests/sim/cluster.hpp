// A whole cluster in one thread: a server, workers, clients, a network and a disk.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "sim/client_process.hpp"
#include "sim/cloud_workers.hpp"
#include "sim/lease_process.hpp"
#include "sim/manager.hpp"
#include "sim/server_process.hpp"
#include "sim/worker_process.hpp"

namespace towline::sim {

pb::WorkerConfig worker_config(std::uint32_t cpus);
pb::JobSpec array_job(std::uint32_t tasks, Duration longest);

// Its functions throw a Violation when a promise is broken.
class Cluster {
 public:
  explicit Cluster(std::uint64_t seed, bool is_traced = false);

  WorkerProcess& add_worker(pb::WorkerConfig config);
  ClientProcess& add_client(Errand errand);
  GpuBox& add_box(std::uint32_t cards);
  WorkerProcess& add_worker_on(GpuBox& box);
  LeaseProcess& add_lease(pb::LeaseRequest request);
  // Unless one is alive.
  void start_server();
  ServerProcess& server() { return *servers_.back(); }

  void run_for(Duration span);
  void run_until(const std::function<bool()>& holds, Duration limit = 1h);
  // With no more faults, everything must come to its end and leave nothing behind.
  void settle();
  [[nodiscard]] std::size_t open_allocations() const;

  Timeline timeline;
  Referee referee;
  Network network{timeline};
  Disk disk{timeline, referee};
  std::vector<std::unique_ptr<WorkerProcess>> workers;
  std::vector<std::unique_ptr<ClientProcess>> clients;
  std::vector<std::unique_ptr<GpuBox>> boxes;
  std::vector<std::unique_ptr<LeaseProcess>> leases;
  Manager manager{timeline, referee, std::bind_front(&Cluster::add_worker, this)};
  CloudWorkers cloud_workers{*this};
  Cloud cloud{timeline, cloud_workers};
  std::function<void()> on_next_call;  // Of the manager, or a launch in the cloud.

 private:
  [[nodiscard]] bool is_at_rest();

  std::vector<std::unique_ptr<ServerProcess>> servers_;
};

}  // namespace towline::sim
