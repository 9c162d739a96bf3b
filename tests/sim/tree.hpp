// A file system for transfers. A folder is there while it has files.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "core/files/disk.hpp"
#include "sim/timeline.hpp"

namespace towline::sim {

// Contents that tell by themselves whether they are whole, and which version they are.
std::string contents_of(std::string_view name, std::uint32_t version);
std::optional<std::uint32_t> version_of(std::string_view contents);

class Tree {
 public:
  struct File {
    std::string contents;
    std::uint64_t stamp = 0;
    bool is_synced = true;
  };

  // Does the work after a while, unless `is_alive` then says that its process has died.
  void start(Timeline& timeline, core::disk::Work work, std::function<bool()> is_alive,
             std::function<void(core::disk::Answer)> done);
  // What was not synced may be cut short, or have holes.
  void lose_power(Timeline& timeline);

  // From the next write on.
  void fill(Timeline& timeline, Duration span) {
    on_next_write = [this, &timeline, span] { full_until_ = timeline.now() + span; };
  }

  void put(const std::string& path, std::string contents);
  [[nodiscard]] const File* find(const std::string& path) const;
  // The file at `root`, or those below it, by the rest of their path.
  [[nodiscard]] std::map<std::string, File> under(const std::string& root) const;
  [[nodiscard]] const std::map<std::string, File>& files() const { return files_; }

  bool keeps_all_inputs = false;  // So none may be fetched twice.
  std::function<void()> on_next_write;
  std::function<Duration()> on_next_rename;  // Gives how long it takes.

 private:
  core::disk::Answer carry_out(Timeline& timeline, const core::disk::Work& work);
  [[nodiscard]] core::disk::Answer list(const core::disk::List& work) const;
  [[nodiscard]] core::disk::Answer read(const core::disk::Read& work) const;
  core::disk::Answer write(const core::disk::Write& work);
  core::disk::Answer open_parts(const core::disk::OpenParts& work);
  core::disk::Answer verify(const core::disk::Verify& work);
  core::disk::Answer place(const core::disk::Place& work);
  core::disk::Answer furnish(const core::disk::Furnish& work);
  core::disk::Answer remove(const std::string& root);

  std::map<std::string, File> files_;
  Instant full_until_;
  std::uint64_t last_stamp_ = 0;
  std::set<std::string> fetched_;
};

}  // namespace towline::sim
