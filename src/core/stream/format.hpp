// The bytes of a stream file: a header, and then checksummed records of what tasks wrote.
// docs/streaming.md has the layout.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/ids.hpp"
#include "base/result.hpp"
#include "base/time.hpp"

namespace towline::core::stream {

inline constexpr std::string_view kExtension = ".hqs";
inline constexpr std::size_t kRecordHeadBytes = 40;

enum class Kind : std::uint32_t { out, err, begin, end };  // NOLINT(performance-enum-size)

struct Entry {
  Attempt attempt;
  Kind kind{};
  WallTime time;
  std::string data;  // At most 1 MiB, and only of `out` and `err`.
};

std::string file_header(std::string_view server_uid);
void append_record(const Entry& entry, std::string& out);

// An entry whose data is still in the file.
struct Record {
  Attempt attempt;
  Kind kind{};
  WallTime time;
  std::uint64_t offset = 0;  // Of the data.
  std::uint32_t size = 0;
  std::uint32_t checksum = 0;

  [[nodiscard]] bool matches(std::string_view data) const;
};

// A file, which may be far too large to hold. What `read` gives is valid until its next call.
struct Source {
  std::uint64_t size = 0;
  std::function<Result<std::string_view>(std::uint64_t offset, std::size_t size)> read;

  static Source of(std::string_view bytes);
};

// None if the file ends within its header. Fails for what is no stream file of ours.
Result<std::optional<std::string>> read_server_uid(const Source& file);

// Visits every whole record, also those beyond damage, and gives how many bytes were damaged. A
// last record that is cut short is no damage. The data is not read: see Record::matches().
Result<std::uint64_t> scan(const Source& file, const std::function<void(const Record&)>& visit);

}  // namespace towline::core::stream
