#include "host/stream/reader.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/limits.hpp"
#include "base/text.hpp"
#include "io/files.hpp"
#include "io/log.hpp"

namespace towline::host {
namespace {

namespace stream = core::stream;

constexpr std::size_t kWindowBytes = 16 * limits::kKiB;
constexpr std::size_t kMostOpenFiles = 200;

}  // namespace

Result<StreamReader> StreamReader::open(const std::string& directory,
                                        const std::optional<std::string>& server_uid) {
  TRY(io::open_file(directory, O_RDONLY | O_DIRECTORY));
  std::vector<std::string> names = io::names_in(directory);
  std::ranges::sort(names);
  StreamReader all;
  std::map<std::string, StreamReader> runs;
  for (const std::string& name : names) {
    const std::string path = std::filesystem::path{directory} / name;
    std::error_code is_no_file;
    const std::uint64_t size = std::filesystem::file_size(path, is_no_file);
    if (!name.ends_with(stream::kExtension) || is_no_file) continue;
    all.files_.push_back({path, size});
    const auto uid = stream::read_server_uid(all.source_of(all.files_.size() - 1));
    if (!uid) io::log(Level::warn, "{} is left out: {}", path, uid.error().message);
    if (uid && *uid) runs[**uid].files_.push_back(all.files_.back());
  }

  if (runs.empty()) return fail("there are no stream files in {}", directory);
  if (!server_uid && runs.size() == 1) return std::move(runs.begin()->second);
  if (server_uid && runs.contains(*server_uid)) return std::move(runs.at(*server_uid));
  std::string uids;
  for (const auto& [uid, run] : runs) uids += (uids.empty() ? "" : ", ") + uid;
  if (server_uid) {
    return fail("{} has no streams of the server {}, only of {}", directory, *server_uid, uids);
  }
  return fail("{} has streams of several servers; choose one with --server-uid: {}", directory,
              uids);
}

Result<stream::Catalog> StreamReader::catalog(stream::Catalog::Wants wants) {
  stream::Catalog catalog{std::move(wants)};
  for (std::size_t file = 0; file < files_.size(); ++file) {
    const std::uint64_t damaged = TRY(stream::scan(
        source_of(file), [&](const stream::Record& record) { catalog.add(file, record); }));
    if (damaged > 0) {
      io::log(Level::warn, "{} is damaged in {}, so some output is missing", files_[file].path,
              counted(damaged, "byte"));
    }
  }
  return catalog;
}

Result<std::string_view> StreamReader::data_of(const stream::Chunk& chunk) {
  const stream::Record& record = chunk.record;
  const std::string_view data = TRY(read(chunk.file, record.offset, record.size));
  if (record.matches(data)) return data;
  return fail("the output of task {} of job {} is damaged, at byte {} of {}",
              raw(record.attempt.task), raw(record.attempt.job), record.offset,
              files_[chunk.file].path);
}

stream::Source StreamReader::source_of(std::size_t file) {
  return {files_[file].size, std::bind_front(&StreamReader::read, this, file)};
}

Result<std::string_view> StreamReader::read(std::size_t file, std::uint64_t offset,
                                            std::size_t size) {
  if (file != window_file_ || offset < window_offset_ ||
      offset + size > window_offset_ + window_.size()) {
    if (!open_.contains(file)) {
      if (open_.size() == kMostOpenFiles) open_.clear();
      open_.emplace(file, TRY(io::open_file(files_[file].path, O_RDONLY)));
    }
    window_file_ = file;
    window_offset_ = offset;
    window_.resize(std::max(size, kWindowBytes));
    const ssize_t got =
        ::pread(open_.at(file).get(), window_.data(), window_.size(), static_cast<off_t>(offset));
    window_.resize(static_cast<std::size_t>(std::max<ssize_t>(got, 0)));
    if (got < 0) return io::fail_with_errno("cannot read {}", files_[file].path);
  }
  return std::string_view{window_}.substr(offset - window_offset_, size);
}

}  // namespace towline::host
