// What transfers need of a disk, as values, and the order in which it is done.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "base/ids.hpp"
#include "base/time.hpp"
#include "core/files/manifest.hpp"
#include "core/files/plan.hpp"

namespace towline::core {
namespace disk {

// Paths come by the index of their root. An empty one takes no part.
using Paths = std::vector<std::string>;
using Files = std::shared_ptr<const Layout>;

// Gives the `manifest`. A root that lies in another is listed only as itself.
struct List {
  std::vector<Root> roots;
  bool omits_bad = false;       // What cannot travel is left out, and `omissions` says why.
  bool may_lack_roots = false;  // Even declared ones.
};

// Gives the `data`, or CHANGED if a file no longer has its stamp.
struct Read {
  std::vector<Slice> slices;
};

struct Write {
  std::vector<Slice> slices;
  std::string data;
};

// Makes or finds a *part* for each destination, on the same file system, and gives those `paths`
// and the `bytes` from which they lack data.
struct OpenParts {
  Files files;
  Paths destinations;
  std::string mark;          // In the parts' names.
  std::string earlier_mark;  // Of parts to remove.
};

// Removes a file that does not have its digest, and gives CHANGED.
struct Verify {
  Files files;
  Paths roots;
  bool syncs = false;
};

// Renames the parts, durably. A folder is merged into one that is there.
struct Place {
  Paths parts;
  Paths destinations;
  Paths asides;  // Where a file that is at the destination goes first.
  // This work can be repeated, so it replaces only the asides that an earlier job has left.
  WallTime submitted_at;
};

struct DropParts {
  Paths destinations;
  std::string mark;
};

// Makes a task's own copy of its inputs, or else removes `folder`. CHANGED means that a source is
// damaged.
struct Furnish {
  std::string folder;
  Files files;
  Paths roots;
  std::map<std::string, std::string> sources;  // By digest.
  bool may_link = false;
};

struct Remove {
  std::string tree;
};

using Work = std::variant<List, Read, Write, OpenParts, Verify, Place, DropParts, Furnish, Remove>;

struct Job {
  std::uint64_t number = 0;
  Work work;
};

struct Yield {
  pb::Manifest manifest;
  std::string data;
  Paths paths;
  std::uint64_t bytes = 0;
  std::string omissions;
};

using Answer = std::expected<Yield, pb::FileTrouble>;

}  // namespace disk

// Jobs take turns and each has a few places, so a hung mount or a long checksum holds up only the
// job that it belongs to. Work that has been taken may be done in any order.
class DiskQueue {
 public:
  using Then = std::function<void(Instant, disk::Answer)>;

  void add(JobId job, disk::Work work, Then then = {});
  // Answer each with on_done().
  std::vector<disk::Job> take();
  void on_done(Instant now, std::uint64_t number, disk::Answer answer);
  [[nodiscard]] bool is_busy() const { return !lines_.empty(); }

 private:
  struct Line {
    std::deque<std::pair<disk::Work, Then>> waiting;
    std::size_t taken = 0;
  };

  std::map<JobId, Line> lines_;
  std::deque<JobId> turns_;  // Those with both work and a place for it.
  std::map<std::uint64_t, std::pair<JobId, Then>> taken_;
  std::uint64_t last_number_ = 0;
};

}  // namespace towline::core
