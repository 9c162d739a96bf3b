// One array or one graph. A task's position is its rank by id.
//
// A submit is a draft while its parts arrive, and is then completed by its spec. Each part is
// digested as it comes, so that completing even a huge one is a short step.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "base/id_set.hpp"
#include "core/model/blobs.hpp"
#include "core/model/dependencies.hpp"
#include "core/model/ready_queue.hpp"
#include "core/model/task_table.hpp"

namespace towline::core {

class Submit {
 public:
  // Only what has passed its check may be added, or complete the draft. The second gives the ids,
  // unless they are a graph's.
  [[nodiscard]] Result<> check(const pb::Part& part) const;
  [[nodiscard]] Result<IdSet> check(const pb::JobSpec& spec) const;
  void add(pb::Part part, Shapes& shapes);
  void complete(pb::JobSpec spec, IdSet ids, WallTime time, Shapes& shapes);

  // These give back what was added, for a snapshot.
  [[nodiscard]] std::uint32_t parts() const { return parts_; }
  [[nodiscard]] pb::Part part(std::uint32_t number, Token token) const;
  [[nodiscard]] pb::JobSpec whole_spec() const;
  [[nodiscard]] std::uint64_t bytes() const;

  // Its `entries` and its task's `input` are empty.
  [[nodiscard]] const pb::JobSpec& spec() const { return spec_; }
  [[nodiscard]] const IdSet& ids() const { return ids_; }
  [[nodiscard]] WallTime time() const { return time_; }
  [[nodiscard]] TaskId id_at(std::uint32_t position) const { return TaskId{ids_.at(position)}; }

  [[nodiscard]] std::optional<std::string_view> entry_at(std::uint32_t position) const;
  [[nodiscard]] pb::TaskSpec task_at(std::uint32_t position) const;
  [[nodiscard]] std::uint32_t lot_at(std::uint32_t position) const {
    return graph_ ? graph_->lots[position] : 0;
  }
  // Null for an array.
  [[nodiscard]] Dependencies* dependencies() { return graph_ ? &graph_->dependencies : nullptr; }
  [[nodiscard]] const Dependencies* dependencies() const {
    return graph_ ? &graph_->dependencies : nullptr;
  }

  TaskTable tasks;
  std::vector<Lot> lots;

 private:
  struct Graph {
    std::uint32_t size = 0;
    Dependencies dependencies;
    std::deque<std::uint32_t> lots;  // By position.
    std::map<std::tuple<ShapeId, std::int32_t, std::uint32_t, bool>, std::uint32_t> lot_numbers;
  };

  void add_entries(std::string entries);
  void add_task(const pb::GraphTask& task, Lot lot);

  pb::JobSpec spec_;
  std::string input_;
  IdSet ids_;
  WallTime time_;
  std::uint32_t parts_ = 0;
  Blobs blobs_;  // An array's entries, each with its NUL, or the specs of a graph's tasks.
  std::unique_ptr<Graph> graph_;
};

}  // namespace towline::core
