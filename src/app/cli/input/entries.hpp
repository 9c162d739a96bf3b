// The files that give each task of an array its entry.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/id_set.hpp"

namespace towline::app {

struct Entries {
  std::string block;  // Each entry is ended by NUL.
  std::uint64_t count = 0;
  std::string doubt;  // About what was read as written, but may not have been meant.
};

// Drops a byte-order mark, and turns UTF-16 into UTF-8. Other bytes stay as they are.
Result<std::string> decode_text(std::string bytes, std::string_view name);

// LF, which a CR may come before. Spreadsheets on macOS still end lines with CR alone.
inline char line_end_of(std::string_view text) {
  return text.contains('\n') || !text.contains('\r') ? '\n' : '\r';
}

// `name` is the file's, for errors.
Result<Entries> entries_from_lines(std::string_view text, std::string_view name);
Result<Entries> entries_from_json(std::string_view text, std::string_view name);

// Those whose numbers, counted from 0, are in `ids`.
Entries pick(const Entries& entries, const IdSet& ids);

}  // namespace towline::app
