// The flags of `worker start`.
#pragma once

#include <optional>
#include <string>

#include "app/cli/syntax.hpp"
#include "base/time.hpp"
#include "core/cards/inventory.hpp"
#include "core/worker/hardware.hpp"
#include "model.pb.h"

namespace towline::app {

class WorkerFlags {
 public:
  void declare(Syntax& syntax);
  // It looks at the machine and asks the manager, for what the flags leave open.
  [[nodiscard]] Result<pb::WorkerConfig> make_config() const;
  // Only what --cpus and --resource say.
  [[nodiscard]] Result<pb::Hardware> declared_hardware() const;
  [[nodiscard]] double min_utilization() const { return min_utilization_; }

 private:
  using Config = pb::WorkerConfig;

  std::optional<pb::Resource> cpus_;
  core::HardwareWishes wishes_;
  std::uint64_t gpu_tolerance_ = core::kDefaultTolerance;
  std::optional<std::string> group_;
  std::optional<Duration> idle_timeout_;
  Duration overview_interval_{};
  double min_utilization_ = 0;
  Duration heartbeat_ = 8s;
  std::optional<Duration> time_limit_;
  std::optional<Config::Manager> manager_;
  std::optional<std::string> hostname_;
  Config::OnServerLost policy_ = Config::WAIT;
  Duration reconnect_timeout_{};
  std::string work_dir_;
  bool no_shared_disk_ = false;
  std::uint64_t input_cache_bytes_ = std::uint64_t{10} << 30U;
  Duration retract_check_interval_ = 30s;
};

void declare_hyper_threading(Syntax& syntax, core::HardwareWishes& wishes);

// Logs what it has to leave out.
Result<pb::Hardware> detect_hardware(const core::HardwareWishes& wishes,
                                     pb::WorkerConfig::Manager manager);

}  // namespace towline::app
