#include "app/slurm/node.hpp"

#include "base/duration.hpp"
#include "core/slurm/vigil.hpp"
#include "host/manager.hpp"
#include "host/process/tool.hpp"
#include "host/slurm/cloud_dir.hpp"
#include "host/slurm/scontrol.hpp"
#include "io/background.hpp"
#include "io/log.hpp"
#include "io/system.hpp"

namespace towline::app {
namespace {

constexpr Duration kSlurmdStartTimeout = 5min;

}  // namespace

Result<> serve_as_cloud_node(const core::SlurmCloudSettings& settings,
                             std::vector<std::string> start_slurmd) {
  const std::string instance = TRY(host::find_allocation(pb::WorkerConfig::EC2)).id;
  core::Vigil vigil{io::instant(), instance, settings.heartbeat_timeout};
  io::EventLoop loop;
  // A mount whose server is gone hangs, which is just when the node must act.
  io::Background disk{loop};
  bool is_reading = false;
  std::optional<WallTime> heartbeat;
  std::optional<std::string> name;
  std::string trouble;
  while (true) {
    if (!std::exchange(is_reading, true)) {
      disk.run([dir = host::CloudDir{settings.state_dir}] { return dir.read_heartbeat(); },
               [&](std::optional<WallTime> time) {
                 heartbeat = time;
                 is_reading = false;
               });
    }
    const auto nodes = host::read_nodes(settings.scontrol, name);
    if (!nodes && std::exchange(trouble, nodes.error().message) != nodes.error().message) {
      io::log(Level::warn, "{}", trouble);
    }
    loop.wait(io::instant());
    const auto served = vigil.observe(io::now(), nodes.value_or(core::SlurmNodes{}), heartbeat);
    if (vigil.is_over(io::instant())) break;
    if (served && !name) {
      name = served;
      io::log(Level::info, "Instance {} is the node {}", instance, *name);
      if (!heartbeat) {
        io::log(Level::warn, "No heartbeat is seen in {}, so a long outage of Slurm ends this node",
                settings.state_dir);
      }
      start_slurmd.push_back(*name);
      TRY(host::output_of({start_slurmd, kSlurmdStartTimeout}));
    }
    const core::Tuning& tuning = settings.tuning;
    const Instant next = io::instant() + (name ? tuning.health_interval() : tuning.tick);
    while (io::instant() < next) loop.wait(next);
  }
  io::log(Level::warn, "Neither Slurm nor the manager has vouched for this instance for {}",
          format_duration(settings.heartbeat_timeout));
  return {};
}

}  // namespace towline::app
