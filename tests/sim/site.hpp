// A Slurm whose nodes are in the cloud: `slurm-cloud manage` with its disk, and `slurm-cloud node`
// on each instance.
#pragma once

#include <memory>

#include "core/slurm/vigil.hpp"
#include "sim/cloud.hpp"
#include "sim/controller.hpp"
#include "sim/server_process.hpp"

namespace towline::sim {

class Site final : Cloud::Guests {
 public:
  explicit Site(std::uint64_t seed, bool is_traced = false);

  // Its nodes are NAME0001 and so on, and the last of them are the static ones.
  void add_group(const std::string& name, std::size_t nodes, std::size_t statics = 0);
  // Unless one is alive.
  void start_manager();
  void kill_manager();
  void send(const core::NodeRequest& request);
  [[nodiscard]] Now now() const;

  void run_for(Duration span);
  void run_until(const std::function<bool()>& holds, Duration limit = 2h);
  // With no more faults, every job must end, and only static nodes may keep an instance.
  void settle();

  Timeline timeline;
  Referee referee;
  Disk disk{timeline, referee};
  Controller slurm{timeline};
  Cloud cloud{timeline, *this};
  core::SlurmCloudSettings settings{.tuning = kTuning, .heartbeat_timeout = 1min};
  Instant loses_requests_until;

 private:
  struct Guest {
    Cloud::Instance* instance = nullptr;
    core::Vigil vigil;
    std::string node;  // Once its slurmd has started.
  };

  void boot(Cloud::Instance& instance) override;
  void power_off(Cloud::Instance& instance) override;
  [[nodiscard]] bool is_in_use(const Cloud::Instance& instance) const override;
  [[nodiscard]] bool is_needed(const Cloud::Instance& instance) const override;
  [[nodiscard]] const core::Queues& durable() const override { return referee.durable().queues(); }

  // Runs `event` and then a step, unless the manager has died since this was called.
  std::function<void()> for_manager(std::function<void()> event);
  void step();
  void write(std::string bytes);
  void keep_vigils();
  [[nodiscard]] bool is_at_rest() const;

  std::unique_ptr<core::NodeManager> manager_;
  std::uint32_t manager_life_ = 0;
  Deadline wake_at_;
  std::optional<WallTime> heartbeat_;
  std::map<std::string, Guest> guests_;  // By instance id.
};

// With faults in the cloud, Slurm and the manager, and then none.
void run_site_ordeal(Site& site);

}  // namespace towline::sim
