// Which tasks of a graph wait for which, by position. A task may wait for one that is added later.
#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

namespace towline::core {

class Dependencies {
 public:
  // For the next position.
  void add(std::span<const std::uint32_t> deps);

  [[nodiscard]] std::vector<std::uint32_t> deps_of(std::uint32_t task) const;
  [[nodiscard]] std::vector<std::uint32_t> dependents_of(std::uint32_t task) const;
  [[nodiscard]] std::uint32_t unfinished(std::uint32_t task) const {
    return nodes_[task].unfinished;
  }
  [[nodiscard]] std::uint64_t edges() const { return edges_.size(); }

  // Once for each task. Visits those that now wait for nothing.
  template <class Visit>
  void finish(std::uint32_t task, const Visit& visit) {
    for (std::uint32_t next = nodes_[task].last_incoming; next != kNone;) {
      const Edge& edge = edges_[next];
      if (--nodes_[edge.dependent].unfinished == 0) visit(edge.dependent);
      next = edge.previous_incoming;
    }
  }

 private:
  static constexpr std::uint32_t kNone = UINT32_MAX;

  struct Node {
    std::uint32_t end = 0;  // Of its own edges, which follow those of the task before.
    std::uint32_t unfinished = 0;
    std::uint32_t last_incoming = kNone;
  };

  struct Edge {
    std::uint32_t dependent = 0;
    std::uint32_t dep = 0;
    std::uint32_t previous_incoming = kNone;  // With the same dep.
  };

  // Not vectors, whose growth would copy millions in one step.
  std::deque<Node> nodes_;
  std::deque<Edge> edges_;
  std::uint32_t added_ = 0;
};

}  // namespace towline::core
