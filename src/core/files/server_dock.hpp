// What the server's two halves of a transfer share: the disk, the way to the workers, and the rule
// for how much may be under way.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "base/limits.hpp"
#include "core/files/disk.hpp"
#include "core/model/messages.hpp"
#include "core/model/state.hpp"

namespace towline::core {

struct ServerDock {
  pb::FilesToWorker& answer(WorkerId worker, const Attempt& attempt, std::uint64_t number) {
    pb::FilesToWorker& message = outbox.emplace_back(worker, pb::FilesToWorker{}).second;
    write_to(*message.mutable_attempt(), attempt);
    message.set_number(number);
    message.set_chunk_bytes(chunk_bytes);
    message.set_window_bytes(window_bytes(sharers));
    return message;
  }

  // For each of so many workers. They do not share one budget, which a dead one could use up.
  [[nodiscard]] std::uint64_t window_bytes(std::size_t workers) const {
    const std::uint64_t chunks = limits::kChunksInAll / std::max<std::size_t>(workers, 1);
    return chunk_bytes * std::clamp<std::uint64_t>(chunks, 2, limits::kChunksPerWorker);
  }

  // UNWANTED unless the attempt is that worker's.
  [[nodiscard]] std::expected<FilePlan, pb::FileTrouble> plan_for(WorkerId worker,
                                                                  const Attempt& attempt) const;

  const State& state;
  std::uint64_t chunk_bytes = limits::kChunkBytes;
  std::size_t sharers = 0;  // The workers that may have a transfer.
  DiskQueue disk;
  std::vector<std::pair<WorkerId, pb::FilesToWorker>> outbox;
};

}  // namespace towline::core
