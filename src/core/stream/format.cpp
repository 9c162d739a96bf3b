#include "core/stream/format.hpp"

#include <algorithm>

#include "base/bytes.hpp"
#include "base/limits.hpp"
#include "core/checksum.hpp"

namespace towline::core::stream {
namespace {

constexpr std::string_view kMagic = "towline streams\n";
constexpr std::uint32_t kVersion = 1;
constexpr std::size_t kUidBytes = 40;
constexpr std::size_t kHeaderBytes = 64;

constexpr std::string_view kMarker = "\xf7TS\xfe";
constexpr std::size_t kMostDataBytes = limits::kMiB;
constexpr std::size_t kSearchBytes = 4 * limits::kKiB;

// Both kinds of header end with a checksum of the rest.
bool is_sealed(std::string_view header) {
  std::string_view last = header.substr(header.size() - sizeof(std::uint32_t));
  std::uint32_t stated = 0;
  return take(last, stated) && stated == checksum(header.substr(0, header.size() - sizeof stated));
}

std::optional<Record> decode(std::string_view head) {
  if (head.size() != kRecordHeadBytes || !head.starts_with(kMarker) || !is_sealed(head)) {
    return std::nullopt;
  }
  head.remove_prefix(kMarker.size());
  Record record;
  Attempt& attempt = record.attempt;
  std::int64_t time = 0;
  if (!take(head, record.kind, attempt.job, attempt.task, attempt.instance, time, record.size,
            record.checksum) ||
      record.size > kMostDataBytes) {
    return std::nullopt;
  }
  record.time = from_unix_ns(time);
  return record;
}

// How far from `offset` the next record could begin, at the earliest.
Result<std::uint64_t> distance_to_marker(const Source& file, std::uint64_t offset) {
  const std::size_t size = std::min<std::uint64_t>(kSearchBytes, file.size - offset);
  const std::string_view bytes = TRY(file.read(offset, size));
  return std::min(bytes.find(kMarker.front(), 1), size);
}

}  // namespace

std::string file_header(std::string_view server_uid) {
  std::string header{kMagic};
  put(header, kVersion);
  header += server_uid.substr(0, kUidBytes);
  header.resize(kHeaderBytes - sizeof(std::uint32_t));
  put(header, checksum(header));
  return header;
}

void append_record(const Entry& entry, std::string& out) {
  const std::size_t start = out.size();
  out += kMarker;
  put(out, entry.kind, entry.attempt.job, entry.attempt.task, entry.attempt.instance,
      to_unix_ns(entry.time), static_cast<std::uint32_t>(entry.data.size()), checksum(entry.data));
  put(out, checksum(std::string_view{out}.substr(start)));
  out += entry.data;
}

bool Record::matches(std::string_view data) const {
  return data.size() == size && core::checksum(data) == checksum;
}

Source Source::of(std::string_view bytes) {
  return {bytes.size(), [bytes](std::uint64_t offset, std::size_t size) {
            return Result<std::string_view>{bytes.substr(offset, size)};
          }};
}

Result<std::optional<std::string>> read_server_uid(const Source& file) {
  const std::string_view header =
      TRY(file.read(0, std::min<std::uint64_t>(kHeaderBytes, file.size)));
  if (!kMagic.starts_with(header.substr(0, kMagic.size()))) {
    return fail("it is not a stream file of Towline's");
  }
  if (header.size() < kHeaderBytes) return std::nullopt;
  std::string_view rest = header.substr(kMagic.size());
  std::uint32_t version = 0;
  if (!is_sealed(header) || !take(rest, version)) return fail("its header is damaged");
  if (version > kVersion) {
    return fail("it has format version {}, from a later Towline; upgrade to read it", version);
  }
  return std::string{rest.substr(0, std::min(rest.find('\0'), kUidBytes))};
}

Result<std::uint64_t> scan(const Source& file, const std::function<void(const Record&)>& visit) {
  std::uint64_t damaged = 0;
  for (std::uint64_t offset = kHeaderBytes; offset + kRecordHeadBytes <= file.size;) {
    auto record = decode(TRY(file.read(offset, kRecordHeadBytes)));
    if (!record) {
      const std::uint64_t skipped = TRY(distance_to_marker(file, offset));
      damaged += skipped;
      offset += skipped;
      continue;
    }
    record->offset = offset + kRecordHeadBytes;
    offset = record->offset + record->size;
    if (offset <= file.size && record->kind <= Kind::end) visit(*record);
  }
  return damaged;
}

}  // namespace towline::core::stream
