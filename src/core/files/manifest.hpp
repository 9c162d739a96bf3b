// Lists of files as they come from another machine, and the bytes of those files taken end to end.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"
#include "files.pb.h"

namespace towline::core {

// What the names of outputs begin with until they are whole. No listing includes those.
inline constexpr std::string_view kPartPrefix = ".towline-part-";

// Whether it only leads down, by plain names. The empty path does.
bool is_plain_path(std::string_view path);
// Whether a link at `path` below some folder leads to something in that folder.
bool stays_inside(std::string_view path, std::string_view link_to);
// Passes only a manifest whose entries, made in order, all end up below their roots.
Result<> check_manifest(const pb::Manifest& manifest, std::size_t roots);

pb::FileTrouble make_trouble(pb::FileTrouble::Kind kind, std::string message = {});

// A stretch of one file. `path` is below `root`, and no link is followed along it.
struct Slice {
  std::string root;
  std::string path;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
  std::uint64_t stamp = 0;
};

class Layout {
 public:
  explicit Layout(pb::Manifest checked);

  [[nodiscard]] const pb::Manifest& manifest() const { return manifest_; }
  [[nodiscard]] std::uint64_t bytes() const { return ends_.empty() ? 0 : ends_.back(); }
  // `roots` says where each root is on this machine.
  [[nodiscard]] std::vector<Slice> slices(const std::vector<std::string>& roots,
                                          std::uint64_t offset, std::uint64_t size) const;

 private:
  pb::Manifest manifest_;
  std::vector<std::uint64_t> ends_;  // By entry.
};

}  // namespace towline::core
