// Tasks that depend on each other, held compactly, checked, and cut into parts for the server.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/result.hpp"
#include "model.pb.h"

namespace towline::core {

class Graph {
 public:
  struct Links {
    // Tasks without one are numbered in order, from the highest id + 1, or from 1.
    std::optional<std::uint32_t> id;
    std::vector<std::uint32_t> deps;
    std::size_t origin = 0;  // For errors: a line number, say.
  };

  struct Fault {
    std::size_t origin = 0;
    std::string message;
  };

  // See pb::GraphTask for what the spec may leave out.
  Result<> add(const pb::TaskSpec& spec, const Links& links);
  // Once, after the last add(). Refuses repeated ids, unknown dependencies and cycles.
  std::expected<void, Fault> link();

  [[nodiscard]] bool empty() const { return tasks_.empty(); }
  [[nodiscard]] bool has_terms() const { return has_terms_; }
  [[nodiscard]] bool has_policy() const { return has_policy_; }
  // Only when linked. The parts have neither token nor number.
  Result<> for_each_part(const std::function<Result<>(pb::Part)>& visit) const;

 private:
  struct Task {
    std::uint32_t id = 0;
    bool has_id = false;
    std::uint32_t spec_bytes = 0;
    std::uint32_t deps = 0;
    std::size_t spec_at = 0;
    std::size_t deps_at = 0;
    std::size_t origin = 0;
  };

  std::expected<void, Fault> number_and_sort();
  std::expected<void, Fault> resolve_deps();
  [[nodiscard]] std::expected<void, Fault> refuse_cycles() const;
  [[nodiscard]] Fault describe_cycle(std::span<const std::uint32_t> positions) const;

  std::vector<Task> tasks_;
  std::string specs_;
  bool has_terms_ = false;
  bool has_policy_ = false;
  std::vector<std::uint32_t> deps_;  // Ids at first, and positions in `tasks_` once linked.
};

}  // namespace towline::core
