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
  // Of a graph's task: its TaskSpec as it came, before it has inherited or been edited.
  [[nodiscard]] std::string_view own_spec_at(std::uint32_t position) const {
    return blobs_.at(position);
  }
  // With the first so many edits. An array's lacks its input().
  [[nodiscard]] pb::TaskSpec task_at(std::uint32_t position, std::size_t edits = SIZE_MAX) const;
  [[nodiscard]] const std::string& input() const { return input_; }
  [[nodiscard]] const std::vector<pb::Edit>& edits() const { return edits_; }
  [[nodiscard]] std::uint32_t lot_at(std::uint32_t position) const;
  [[nodiscard]] std::shared_ptr<const Shape> shape_of(const pb::TaskSpec& task, Shapes& shapes,
                                                      ShapeId kin = {}, WorkerId shuns = {}) const;

  // No lot may be on offer.
  void edit(const pb::Edit& edit, Shapes& shapes);
  // To a lot for those that run again in that way, or with neither back to its own. It must not be
  // ready.
  void move(std::uint32_t position, std::uint32_t memory_steps, WorkerId shuns, Shapes& shapes);

  // Null for an array.
  [[nodiscard]] Dependencies* dependencies() { return graph_ ? &graph_->dependencies : nullptr; }
  [[nodiscard]] const Dependencies* dependencies() const {
    return graph_ ? &graph_->dependencies : nullptr;
  }

  TaskTable tasks;
  std::deque<Lot> lots;

 private:
  struct Graph {
    std::uint32_t size = 0;
    Dependencies dependencies;
    std::deque<std::uint32_t> lots;  // By position.
    std::map<std::tuple<ShapeId, std::int32_t, std::uint32_t, bool>, std::uint32_t> lot_numbers;
  };

  // How a lot differs from the one that its tasks were submitted in.
  struct Offshoot {
    std::uint32_t lot = 0;
    std::uint32_t memory_steps = 0;
    WorkerId shuns{};

    auto operator<=>(const Offshoot&) const = default;
  };

  [[nodiscard]] std::uint32_t first_lot_at(std::uint32_t position) const {
    return graph_ ? graph_->lots[position] : 0;
  }
  void reshape(const Offshoot& offshoot, Lot& lot, Shapes& shapes) const;
  void add_entries(std::string entries);
  void add_task(const pb::GraphTask& task, Lot lot);

  pb::JobSpec spec_;
  std::string input_;
  IdSet ids_;
  WallTime time_;
  std::uint32_t parts_ = 0;
  Blobs blobs_;  // An array's entries, each with its NUL, or the specs of a graph's tasks.
  std::unique_ptr<Graph> graph_;
  std::vector<pb::Edit> edits_;
  std::map<Offshoot, std::uint32_t> offshoots_;
  std::map<std::uint32_t, std::uint32_t> moved_;  // The lot, by position.
};

}  // namespace towline::core
