// Changes to Slurm's nodes, gathered into as few runs of scontrol as its release allows.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/slurm/nodes.hpp"

namespace towline::core {

struct Scontrol {
  std::vector<std::string> args;
  std::string input;  // Commands, one on each line, if there are no arguments.
};

// The reasons that we give Slurm have this in them, and no others are ours to undo.
inline constexpr std::string_view kOurReason = "towline: ";

class NodeUpdates {
 public:
  void bind(const std::string& node, const std::string& address, const std::string& instance) {
    binds_.push_back({node, address, instance});
  }
  void unbind(const std::string& node) { unbinds_.push_back(node); }
  // `state` is scontrol's word. `code` is EC2's, if it has given one.
  void set_state(const std::string& node, std::string state, std::string_view why = {},
                 std::string_view code = {});

  [[nodiscard]] std::vector<Scontrol> commands(Binding binding) const;

 private:
  struct Bind {
    std::string node;
    std::string address;
    std::string instance;
  };

  std::vector<Bind> binds_;
  std::vector<std::string> unbinds_;
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> by_state_and_reason_;
};

}  // namespace towline::core
