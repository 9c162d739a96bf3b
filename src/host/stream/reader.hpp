// Reads a directory of stream files, which may still be growing.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/stream/catalog.hpp"
#include "io/fd.hpp"

namespace towline::host {

class StreamReader {
 public:
  // Finds the files of one run of a server. Without a `server_uid` there must be only one run.
  static Result<StreamReader> open(const std::string& directory,
                                   const std::optional<std::string>& server_uid);

  [[nodiscard]] std::size_t file_count() const { return files_.size(); }
  // Damage is logged, and what lies beyond it is kept.
  Result<core::stream::Catalog> catalog(core::stream::Catalog::Wants wants);
  // Valid until the next call.
  Result<std::string_view> data_of(const core::stream::Chunk& chunk);

 private:
  struct File {
    std::string path;
    std::uint64_t size = 0;  // When it was found.
  };

  core::stream::Source source_of(std::size_t file);
  Result<std::string_view> read(std::size_t file, std::uint64_t offset, std::size_t size);

  std::vector<File> files_;
  std::map<std::size_t, io::Fd> open_;
  std::string window_;  // What was last read.
  std::size_t window_file_ = 0;
  std::uint64_t window_offset_ = 0;
};

}  // namespace towline::host
