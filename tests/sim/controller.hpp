// A Slurm controller with cloud nodes, as 22.05 was seen to behave, and the scontrol of any
// release.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "core/slurm/node_manager.hpp"
#include "sim/timeline.hpp"

namespace towline::sim {

class Controller {
 public:
  enum class Power : std::uint8_t { off, wanted_up, going_up, on, wanted_down, going_down };

  struct Job {
    std::size_t size = 1;
    Duration length{};
    std::vector<std::string> nodes;
    Instant eligible_at;
    Deadline ends_at;
    std::uint32_t requeues = 0;
    bool is_done = false;
  };

  struct Node {
    Power power = Power::off;
    Instant since;  // Its power or its job last changed.
    bool is_static = false;
    bool is_down = false;
    bool is_drained = false;
    Job* job = nullptr;
    std::string address;
    std::string instance;
    std::string reason;
    std::string slurmd;  // The instance that it has registered from.
    Deadline silent_since;
  };

  explicit Controller(Timeline& timeline);

  Result<std::string> run(const core::Scontrol& command);
  void update(const std::vector<std::string>& words);
  [[nodiscard]] std::string show(const std::string& name) const;
  [[nodiscard]] core::Binding binding() const { return core::binding_of(version).value(); }
  [[nodiscard]] bool is_reachable() const { return timeline_.now() >= down_until; }

  Job& submit(std::size_t size, Duration length);
  // From a slurmd that has just started.
  void on_registration(const std::string& name, const std::string& instance,
                       const std::string& address);

  std::map<std::string, Node> nodes;
  std::deque<Job> jobs;
  std::function<void(core::NodeRequest)> on_program;  // ResumeProgram or SuspendProgram runs.
  std::string version = "25.11.6";
  Duration idle_time = 5s;
  Instant down_until;
  Instant botches_updates_until;
  std::uint64_t runs = 0;  // Of scontrol.
  std::uint64_t runs_that_update = 0;

 private:
  void tick();
  void advance(Job& job);
  void advance(const std::string& name, Node& node, core::NodeRequest& resume,
               core::NodeRequest& suspend);
  void set_state(Node& node, const std::string& state);
  void set_down(Node& node, std::string reason);
  void set_power(Node& node, Power power);
  void vacate(Job& job);

  Timeline& timeline_;
};

}  // namespace towline::sim
