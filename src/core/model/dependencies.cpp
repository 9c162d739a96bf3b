#include "core/model/dependencies.hpp"

#include <utility>

namespace towline::core {

void Dependencies::add(std::span<const std::uint32_t> deps) {
  const auto node_at = [&](std::uint32_t task) -> Node& {
    if (task >= nodes_.size()) nodes_.resize(task + 1);
    return nodes_[task];
  };
  const auto next_edge = [&] { return static_cast<std::uint32_t>(edges_.size()); };
  for (const std::uint32_t dep : deps) {
    edges_.push_back({added_, dep, std::exchange(node_at(dep).last_incoming, next_edge())});
  }
  Node& node = node_at(added_++);
  node.end = next_edge();
  node.unfinished = static_cast<std::uint32_t>(deps.size());
}

std::vector<std::uint32_t> Dependencies::deps_of(std::uint32_t task) const {
  std::vector<std::uint32_t> deps;
  for (std::uint32_t edge = task == 0 ? 0 : nodes_[task - 1].end; edge < nodes_[task].end; ++edge) {
    deps.push_back(edges_[edge].dep);
  }
  return deps;
}

std::vector<std::uint32_t> Dependencies::dependents_of(std::uint32_t task) const {
  std::vector<std::uint32_t> dependents;
  for (std::uint32_t edge = nodes_[task].last_incoming; edge != kNone;
       edge = edges_[edge].previous_incoming) {
    dependents.push_back(edges_[edge].dependent);
  }
  return dependents;
}

}  // namespace towline::core
