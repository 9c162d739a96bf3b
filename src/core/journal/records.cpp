#include "core/journal/records.hpp"

#include "base/bytes.hpp"
#include "core/checksum.hpp"

namespace towline::core::journal {
namespace {

constexpr std::string_view kMagic = "towline journal\n";
constexpr std::uint32_t kVersion = 5;

// Never valid UTF-8 and never zeros, so a search for the next record seldom stops in vain.
constexpr std::string_view kMarker = "\xf7TL\xfe";
constexpr std::size_t kRecordHeaderBytes = 16;

enum class Verdict : std::uint8_t { intact, cut_short, damaged };

// The header has a checksum of its own. Without it, a damaged length would pass for a record that
// a crash cut short, and everything after it would be dropped in silence.
Verdict read_record(std::string_view& rest, pb::Fact& fact) {
  if (!kMarker.starts_with(rest.substr(0, kMarker.size()))) return Verdict::damaged;
  if (rest.size() < kRecordHeaderBytes) return Verdict::cut_short;

  std::string_view body = rest.substr(kMarker.size());
  std::uint32_t length = 0;
  std::uint32_t payload_checksum = 0;
  std::uint32_t header_checksum = 0;
  if (!take(body, length, payload_checksum, header_checksum) ||
      header_checksum != checksum(rest.substr(0, kRecordHeaderBytes - sizeof header_checksum))) {
    return Verdict::damaged;
  }
  if (body.size() < length) return Verdict::cut_short;
  if (payload_checksum != checksum(body.substr(0, length)) ||
      !fact.ParseFromArray(body.data(), static_cast<int>(length))) {
    return Verdict::damaged;
  }
  rest = body.substr(length);
  return Verdict::intact;
}

std::string header_of(std::uint32_t version) {
  std::string header{kMagic};
  put(header, version);
  put(header, checksum(header));
  return header;
}

Result<> refuse_later_version(std::string_view bytes) {
  if (!bytes.starts_with(kMagic)) return {};
  std::string_view rest = bytes.substr(kMagic.size());
  std::uint32_t version = 0;
  std::uint32_t header_checksum = 0;
  if (take(rest, version, header_checksum) && version > kVersion &&
      header_checksum == checksum(bytes.substr(0, kMagic.size() + sizeof version))) {
    return fail("it has format version {}, from a later Towline; upgrade to open it", version);
  }
  return {};
}

}  // namespace

std::string file_header() { return header_of(kVersion); }

void append_record(const pb::Fact& fact, std::string& out) {
  const std::size_t start = out.size();
  out.resize(start + kRecordHeaderBytes);
  std::ignore = fact.AppendToString(&out);  // Fails only beyond 2 GiB, which no message reaches.
  const std::string_view payload = std::string_view{out}.substr(start + kRecordHeaderBytes);

  std::string header{kMarker};
  put(header, static_cast<std::uint32_t>(payload.size()), checksum(payload));
  put(header, checksum(header));
  out.replace(start, kRecordHeaderBytes, header);
}

Result<Scan> scan(std::string_view bytes, const std::function<void(pb::Fact)>& on_fact) {
  TRY(refuse_later_version(bytes));
  Scan found;
  std::string_view rest = bytes;
  for (std::uint32_t version = 1; version <= kVersion; ++version) {
    const std::string header = header_of(version);
    if (bytes.size() < header.size() && header.starts_with(bytes)) return Scan{};
    if (!bytes.starts_with(header)) continue;
    rest.remove_prefix(header.size());
    found = {.end = header.size(), .is_old_version = version < kVersion};
  }
  std::uint64_t explained = found.end;  // Everything before this is intact or listed as damage.
  const auto list_damage_before = [&](std::uint64_t offset) {
    if (offset > explained) found.damage.push_back({explained, offset - explained});
  };
  while (!rest.empty()) {
    const std::uint64_t offset = bytes.size() - rest.size();
    pb::Fact fact;
    const Verdict verdict = read_record(rest, fact);
    if (verdict == Verdict::cut_short) break;
    if (verdict == Verdict::damaged) {
      rest.remove_prefix(std::min(rest.find(kMarker, 1), rest.size()));
      continue;
    }
    list_damage_before(offset);
    explained = found.end = bytes.size() - rest.size();
    ++found.facts;
    on_fact(std::move(fact));
  }
  list_damage_before(bytes.size() - rest.size());

  // Zeros are what a file system leaves of a journal whose data it lost.
  const bool is_blank = bytes.find_first_not_of('\0') == std::string_view::npos;
  if (found.facts == 0 && !bytes.starts_with(kMagic) && !is_blank) {
    return fail("it is not a Towline journal; choose another path");
  }
  return found;
}

Result<> Reader::add(std::string_view piece, const std::function<void(pb::Fact)>& on_fact) {
  const Scan found = TRY(scan(unread_ += piece, on_fact));
  damaged_tail_ = 0;
  for (const Stretch& stretch : found.damage) {
    (stretch.offset < found.end ? damaged_bytes_ : damaged_tail_) += stretch.length;
  }
  if (found.facts > 0) unread_.replace(0, found.end, file_header());
  return {};
}

}  // namespace towline::core::journal
