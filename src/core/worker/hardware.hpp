// Settles what a worker offers, from what it was told and what it found.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/note.hpp"
#include "cards.pb.h"
#include "core/worker/definitions.hpp"

namespace towline::core {

struct HardwareWishes {
  std::vector<pb::Resource> defined;
  std::vector<NamedCoupling> couplings;
  std::optional<std::set<std::string>> detected;  // The resources to look for, if not all.
  bool without_hyper_threads = false;
};

// What a machine has, and how much of it this process may use.
struct Survey {
  LabelGroups cpus;                     // By NUMA node.
  std::set<std::string> hyper_threads;  // The cpus that are not the first of their core.
  std::optional<std::uint64_t> cpu_quota;
  std::uint64_t memory_bytes = 0;

  // What Slurm granted, in MiB.
  std::optional<std::uint64_t> memory_per_node;
  std::optional<std::uint64_t> memory_per_cpu;
  std::optional<std::uint64_t> cpus_on_node;

  std::string visible_nvidia;  // The vendors' variables.
  std::string visible_amd;
  std::uint32_t installed_nvidia = 0;
  std::vector<pb::Card> cards;  // That drivers know.
};

Result<pb::Hardware> settle_hardware(const HardwareWishes& wishes, const Survey& survey,
                                     std::vector<Note>& notes);

}  // namespace towline::core
