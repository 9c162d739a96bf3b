// What Slurm says about its nodes.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"

namespace towline::core {

// How a release of Slurm can be told which instance a node has.
enum class Binding : std::uint8_t {
  through_extra,  // It has no InstanceId.
  singly,         // It would store a list of ids whole on every node.
  in_batches,
};

// From `scontrol --version`.
Result<Binding> binding_of(std::string_view version);

struct SlurmNode {
  [[nodiscard]] bool is(std::string_view flag) const { return state.contains(flag); }
  [[nodiscard]] bool is_off() const {
    return (is("POWERED_DOWN") || is("POWERING_DOWN")) && !is("POWERING_UP");
  }
  [[nodiscard]] bool is_rebooting() const { return is("REBOOT_ISSUED"); }
  [[nodiscard]] bool has_jobs() const { return is("ALLOCATED") || is("MIXED") || is("COMPLETING"); }
  // Its slurmd has registered, and answers.
  [[nodiscard]] bool is_up() const {
    return !is_off() && !is("POWERING_UP") && !is("NOT_RESPONDING") && !is("DOWN") &&
           !is("INVALID_REG");
  }

  std::set<std::string, std::less<>> state;
  std::string address;   // Empty if it is the node's name.
  std::string instance;  // Empty unless it is one instance's id.
  std::string reason;
};

using SlurmNodes = std::map<std::string, SlurmNode>;  // By name.

// From `scontrol show nodes`.
SlurmNodes parse_nodes(std::string_view output, Binding binding);

// "c[01-03,7],gpu1".
Result<std::vector<std::string>> expand_hostlist(std::string_view list);

}  // namespace towline::core
