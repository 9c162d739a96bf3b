// What the worker's parts of a transfer share: the disk, and the way to the server.
#pragma once

#include <vector>

#include "core/files/disk.hpp"
#include "core/model/messages.hpp"

namespace towline::core {

struct WorkerDock {
  // The numbers below are those of an attempt's offers, so an answer cannot be mistaken.
  static constexpr std::uint64_t kFirstRequest = 16;

  pb::FilesFromWorker& send(const Attempt& attempt, std::uint64_t number) {
    pb::FilesFromWorker& message = outbox.emplace_back();
    write_to(*message.mutable_attempt(), attempt);
    message.set_number(number);
    return message;
  }

  DiskQueue disk;
  std::vector<pb::FilesFromWorker> outbox;
  std::uint64_t last_request = kFirstRequest;
  std::uint64_t chunk_bytes = 1;  // These two are the server's to say.
  std::uint64_t window_bytes = 1;
  pb::FileTally tally;
};

// An attempt's private folder, and what is to go into it and come out of it.
struct Workspace {
  std::string folder;
  FilePlan plan;
  disk::Files inputs;  // Once they are listed.

  [[nodiscard]] disk::Paths paths_of(const std::vector<Root>& roots) const {
    disk::Paths paths;
    for (const Root& root : roots) paths.push_back(path_below(folder, root.local));
    return paths;
  }
};

}  // namespace towline::core
