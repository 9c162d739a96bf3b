#include "app/cli/input/entries.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "base/limits.hpp"
#include "base/text.hpp"

namespace towline::app {
namespace {

void append_utf8(std::string& text, std::uint32_t code) {
  const unsigned continuations =
      unsigned{code >= 0x80} + unsigned{code >= 0x800} + unsigned{code >= 0x10000};
  const std::uint32_t lead = continuations == 0 ? 0 : 0xff80U >> continuations;
  text += static_cast<char>(lead | (code >> (6 * continuations)));
  for (unsigned left = continuations; left > 0; --left) {
    text += static_cast<char>(0x80U | ((code >> (6 * (left - 1))) & 0x3fU));
  }
}

std::optional<std::string> utf8_from_utf16(std::string_view bytes, bool is_big_endian) {
  if (bytes.size() % 2 != 0) return std::nullopt;
  std::string text;
  std::uint32_t high_surrogate = 0;
  for (; !bytes.empty(); bytes.remove_prefix(2)) {
    const auto byte = [&](bool second) {
      return std::uint32_t{static_cast<unsigned char>(bytes[second ? 1 : 0])};
    };
    const std::uint32_t unit = (byte(!is_big_endian) << 8U) | byte(is_big_endian);
    const bool is_low_surrogate = unit >= 0xdc00 && unit < 0xe000;
    if (is_low_surrogate != (high_surrogate != 0)) return std::nullopt;
    if (is_low_surrogate) {
      append_utf8(text,
                  0x10000 + ((std::exchange(high_surrogate, 0) - 0xd800) << 10U) + (unit - 0xdc00));
    } else if (unit >= 0xd800 && unit < 0xdc00) {
      high_surrogate = unit;
    } else {
      append_utf8(text, unit);
    }
  }
  return high_surrogate == 0 ? std::optional{text} : std::nullopt;
}

Result<> add(Entries& entries, std::string_view entry, std::string_view name,
             std::string_view unit) {
  ++entries.count;
  if (entry.contains('\0')) {
    return fail("{}, {} {}: an entry cannot contain a NUL byte; save the file as UTF-8 text", name,
                unit, entries.count);
  }
  if (entry.size() > limits::kEntryBytes) {
    return fail(
        "{}, {} {}: an entry of {} bytes is over the limit of {} KiB; put the data in a file and "
        "list its path",
        name, unit, entries.count, entry.size(), limits::kEntryBytes / limits::kKiB);
  }
  if (entries.block.size() + entry.size() > limits::kEntryFileBytes) {
    return fail("{}: the entries are over the limit of {} MiB", name,
                limits::kEntryFileBytes / limits::kMiB);
  }
  entries.block.append(entry).append(1, '\0');
  return {};
}

// Whether `text` has a whole number that may not fit in 64 bits.
bool has_long_integer(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789";
  for (std::size_t end = 0, start = 0;
       (start = text.find_first_of(kDigits, end)) != std::string_view::npos;) {
    end = std::min(text.find_first_not_of("0123456789.eE+-", start), text.size());
    const std::string_view number = text.substr(start, end - start);
    if (number.size() >= 19 && number.find_first_not_of(kDigits) == std::string_view::npos) {
      return true;
    }
  }
  return false;
}

}  // namespace

Result<std::string> decode_text(std::string bytes, std::string_view name) {
  if (bytes.starts_with("\xef\xbb\xbf")) return std::move(bytes.erase(0, 3));
  const bool is_big_endian = bytes.starts_with("\xfe\xff");
  if (!is_big_endian && !bytes.starts_with("\xff\xfe")) return bytes;
  auto text = utf8_from_utf16(std::string_view{bytes}.substr(2), is_big_endian);
  if (!text) return fail("{} starts like UTF-16 but is not; save it as UTF-8", name);
  return *std::move(text);
}

Result<Entries> entries_from_lines(std::string_view text, std::string_view name) {
  const char line_end = line_end_of(text);
  Entries entries;
  while (!text.empty()) {
    std::string_view line = text.substr(0, text.find(line_end));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    while (line.ends_with('\r')) line.remove_suffix(1);
    TRY(add(entries, line, name, "line"));
    const bool is_blank = trim(line).empty();
    if (entries.doubt.empty() && (is_blank || line.ends_with(' '))) {
      entries.doubt = fmt::format("Line {} of {} {}", entries.count, name,
                                  is_blank ? "is blank; like any line, it makes a task"
                                           : "ends in a space, which stays in its entry");
    }
  }
  return entries;
}

// Each element is written out and dropped as soon as it is whole, so memory follows the largest.
Result<Entries> entries_from_json(std::string_view text, std::string_view name) {
  using Json = nlohmann::json;
  using Event = Json::parse_event_t;
  Entries entries;
  Result<> status;
  bool has_huge_number = false;
  const auto on_event = [&](int depth, Event event, Json& value) {
    if (!status) return false;
    has_huge_number |= value.is_number_float() && std::abs(value.get<double>()) >= 0x1p63;
    const bool is_whole =
        event == Event::value || event == Event::object_end || event == Event::array_end;
    if (depth == 0 && event != Event::array_start && event != Event::array_end) {
      status = fail("{} must hold a JSON array, with one element for each task", name);
    } else if (std::cmp_greater(depth, limits::kJsonDepth)) {
      status = fail("{} is nested deeper than the limit of {}", name, limits::kJsonDepth);
    } else if (depth == 1 && is_whole) {
      status = add(entries, value.dump(), name, "element");
      return false;
    }
    return status.has_value();
  };
  try {
    std::ignore = Json::parse(text, on_event);
  } catch (const Json::exception& error) {
    const std::string_view what = error.what();
    return fail("{} is not valid JSON: {}", name, what.substr(what.find("] ") + 2, 300));
  }
  TRY(std::move(status));
  if (has_huge_number && has_long_integer(text)) {
    entries.doubt = fmt::format(
        "Whole numbers beyond 64 bits in {} are rounded; quote them to keep every digit", name);
  }
  return entries;
}

Entries pick(const Entries& entries, const IdSet& ids) {
  Entries picked;
  std::string_view rest = entries.block;
  for (std::uint32_t id = 0; !rest.empty(); ++id) {
    const std::string_view entry = rest.substr(0, rest.find('\0') + 1);
    rest.remove_prefix(entry.size());
    if (!ids.contains(id)) continue;
    picked.block += entry;
    ++picked.count;
  }
  return picked;
}

}  // namespace towline::app
