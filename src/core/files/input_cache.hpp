// The contents of inputs on a worker, by digest. It fetches what attempts need, each chunk once.
//
// Tasks get copies, so they cannot spoil it. Past its bound it drops what has been idle longest,
// but never what an attempt holds: an input that is larger than the bound still passes through.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/files/worker_dock.hpp"

namespace towline::core {

class InputCache {
 public:
  // All that the attempt holds is whole, or else something is in the way.
  struct News {
    Attempt attempt;
    std::optional<pb::FileTrouble> trouble;
  };

  // Its files are `prefix` and a number.
  InputCache(WorkerDock& dock, std::string prefix, std::uint64_t bound)
      : dock_(dock), prefix_(std::move(prefix)), bound_(bound) {}

  void hold(const Attempt& attempt, const pb::Manifest& inputs);
  void release(const Attempt& attempt);
  // What the attempt holds is not to be kept, or given to others.
  void distrust(const Attempt& attempt);
  // The files of what it holds, by digest.
  [[nodiscard]] std::map<std::string, std::string> sources_of(const Attempt& attempt) const;
  // False if there was nothing to drop.
  bool drop_idle() { return shrink_to(0); }

  void on_answer(pb::FilesToWorker answer);
  // What has not been answered never will be.
  void on_new_link();
  void ask();
  std::optional<News> take_news();

 private:
  struct Chunk {
    std::uint64_t blob = 0;
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
  };

  struct Blob {
    pb::FileEntry entry;
    std::map<Attempt, pb::FileEntry> holders;  // With their own names for it.
    std::uint64_t asked = 0;
    std::deque<Chunk> to_repeat;
    std::uint64_t written = 0;
    std::size_t disk_jobs = 0;
    bool is_whole = false;
    std::uint64_t idle_since = 0;  // In ticks.
  };

  struct Holding {
    std::set<std::uint64_t> blobs;
    std::set<std::uint64_t> missing;
  };

  void store(JobId job, const Chunk& chunk, std::string data);
  void verify(JobId job, std::uint64_t number);
  void give_up(const Chunk& chunk);
  void tell_holders(const Blob& blob, const pb::FileTrouble& trouble);
  void disown(std::uint64_t number);
  void review(std::uint64_t number);
  bool shrink_to(std::uint64_t bytes);
  void drop(std::uint64_t number);
  [[nodiscard]] std::string file_of(std::uint64_t number) const {
    return prefix_ + std::to_string(number);
  }

  WorkerDock& dock_;
  std::string prefix_;
  std::uint64_t bound_;
  std::uint64_t bytes_ = 0;
  std::uint64_t ticks_ = 0;
  std::map<std::uint64_t, Blob> blobs_;  // No number is used twice, so no file is.
  std::map<std::string, std::uint64_t> by_digest_;
  std::map<Attempt, Holding> holdings_;
  std::set<std::pair<std::uint64_t, std::uint64_t>> wanted_;  // By size, so the small go first.
  std::set<std::pair<std::uint64_t, std::uint64_t>> idle_;    // By age.
  std::map<std::uint64_t, Chunk> requests_;
  std::uint64_t under_way_ = 0;  // Asked for and not yet written.
  std::deque<News> news_;
};

}  // namespace towline::core
