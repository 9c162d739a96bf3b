#include "host/hardware/topology.hpp"

#include <hwloc.h>
#include <sched.h>

#include <memory>
#include <set>

#include "base/limits.hpp"

namespace towline::host {
namespace {

using Cpus = std::set<int>;
using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

// The affinity mask, which a cgroup's cpuset narrows too.
Cpus usable_cpus() {
  std::vector<cpu_set_t> mask(limits::kCpus / CPU_SETSIZE);
  const std::size_t bytes = mask.size() * sizeof(cpu_set_t);
  if (::sched_getaffinity(0, bytes, mask.data()) != 0) return {0};
  Cpus cpus;
  for (std::uint32_t cpu = 0; cpu < limits::kCpus; ++cpu) {
    if (CPU_ISSET_S(cpu, bytes, mask.data())) cpus.insert(static_cast<int>(cpu));
  }
  return cpus;
}

Topology load_topology() {
  hwloc_topology_t loading = nullptr;
  Topology topology{hwloc_topology_init(&loading) == 0 ? loading : nullptr, hwloc_topology_destroy};
  if (!topology) return topology;
  // A cpu belongs to its core and node even where the rest of those is not ours.
  hwloc_topology_set_flags(loading, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED);
  // That one visits every cpu in turn, to learn what the kernel has already told.
  hwloc_topology_set_components(loading, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
  if (hwloc_topology_load(loading) != 0) topology.reset();
  return topology;
}

std::vector<Cpus> cpus_of_each(const Topology& topology, hwloc_obj_type_t type) {
  std::vector<Cpus> sets;
  for (hwloc_obj_t object = topology ? hwloc_get_obj_by_type(topology.get(), type, 0) : nullptr;
       object != nullptr; object = object->next_cousin) {
    Cpus& cpus = sets.emplace_back();
    for (int cpu = hwloc_bitmap_first(object->cpuset); cpu >= 0;
         cpu = hwloc_bitmap_next(object->cpuset, cpu)) {
      cpus.insert(cpu);
    }
  }
  return sets;
}

}  // namespace

void survey_cpus(core::Survey& survey) {
  const Topology topology = load_topology();
  // Our affinity means nothing on a machine that hwloc was only told about.
  const bool is_real = !topology || hwloc_topology_is_thissystem(topology.get()) != 0;
  Cpus ungrouped = is_real ? usable_cpus() : cpus_of_each(topology, HWLOC_OBJ_MACHINE).front();

  // Nodes of fast and of slow memory can have the same cpus, which then go to the first.
  std::vector<Cpus> nodes = cpus_of_each(topology, HWLOC_OBJ_NUMANODE);
  nodes.push_back(ungrouped);
  for (const Cpus& node : nodes) {
    std::vector<std::string> labels;
    for (const int cpu : node) {
      if (ungrouped.erase(cpu) > 0) labels.push_back(std::to_string(cpu));
    }
    if (!labels.empty()) survey.cpus.push_back(std::move(labels));
  }
  for (const Cpus& core : cpus_of_each(topology, HWLOC_OBJ_CORE)) {
    for (const int cpu : core) {
      if (cpu != *core.begin()) survey.hyper_threads.insert(std::to_string(cpu));
    }
  }
}

}  // namespace towline::host
