// What the stream files of one run hold, by task. Only a task's newest attempt counts.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <vector>

#include "core/stream/format.hpp"
#include "core/stream/summary.hpp"

namespace towline::core::stream {

struct Chunk {
  std::size_t file = 0;
  Record record;
};

struct TaskStream {
  std::uint32_t instance = 0;
  bool has_ended = false;
  StreamSummary::Sizes bytes{};
  std::vector<Chunk> chunks;  // Only the wanted ones.
};

class Catalog {
 public:
  using Wants = std::function<bool(const Record&)>;

  // Memory goes to each task, and to each chunk of output that is wanted.
  explicit Catalog(Wants wants) : wants_(std::move(wants)) {}

  // The records of one file must come in order. The files can come in any.
  void add(std::size_t file, const Record& record);

  [[nodiscard]] const std::map<TaskKey, TaskStream>& tasks() const { return tasks_; }
  [[nodiscard]] std::vector<JobId> jobs() const;
  [[nodiscard]] StreamSummary summary(std::size_t files) const;
  // The clock of one worker may have jumped, but that never reorders the chunks of one task.
  [[nodiscard]] std::vector<const Chunk*> chunks_by_time() const;

 private:
  Wants wants_;
  std::map<TaskKey, TaskStream> tasks_;
  std::set<Attempt> superseded_;
  StreamSummary::Sizes superseded_bytes_{};
};

}  // namespace towline::core::stream
