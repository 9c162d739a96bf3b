// The journal on disk. It is written and compacted away from the event loop.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "client.pb.h"
#include "core/journal/snapshot.hpp"
#include "io/background.hpp"

namespace towline::host {

class JournalFile {
 public:
  explicit JournalFile(const io::EventLoop& loop);

  // Makes the file if there is none, cuts a torn tail, and salvages what it can of a damaged one,
  // which it keeps and logs. It blocks. The caller holds the lock.
  Result<core::State> open(const std::string& path);

  [[nodiscard]] bool was_damaged() const { return was_damaged_; }

  // One at a time. On success the bytes are on disk, and on failure none of them is in the file.
  void append(std::string bytes, std::function<void(Result<>)> done);

  // Replaces the file by a snapshot if much of it is dead weight. The snapshot comes from replaying
  // the file on another thread, so the server neither pauses nor shares its state.
  void compact_if_due(std::uint64_t retained_bytes);
  // Likewise, but now, and without what has ended.
  void prune(std::function<void(Result<>)> done);

  // Gives the next piece of what has been synced. A reader is led through a compaction.
  using Reading = std::function<void(Result<pb::Reply::JournalBytes>)>;
  void read(const pb::Request::ReadJournal& from, Reading done);

 private:
  struct File;
  void compact();
  void wake_readers();
  void on_compacted(const Result<std::uint64_t>& size);

  std::string path_;
  std::shared_ptr<File> file_;  // After open(), only the writer's thread touches it.
  std::uint64_t synced_bytes_ = 0;
  core::journal::CompactionPolicy policy_;
  bool was_damaged_ = false;
  bool is_compacting_ = false;
  std::uint64_t retained_bytes_ = 0;
  std::vector<std::function<void(Result<>)>> to_prune_;  // After the compaction under way.
  std::vector<std::function<void(Result<>)>> pruning_;
  std::vector<std::pair<pb::Request::ReadJournal, Reading>> waiting_readers_;
  io::Background writer_;
  io::Background compactor_;
};

}  // namespace towline::host
