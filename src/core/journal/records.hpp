// The journal's bytes: a header, and then one checksummed record for each fact.
// docs/formats.md has the layout.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"
#include "journal.pb.h"

namespace towline::core::journal {

std::string file_header();

void append_record(const pb::Fact& fact, std::string& out);

struct Stretch {
  std::uint64_t offset = 0;
  std::uint64_t length = 0;
};

struct Scan {
  std::uint64_t facts = 0;
  // Where appending goes on. What follows is a record that was cut short, or listed in `damage`.
  std::uint64_t end = 0;
  std::vector<Stretch> damage;
  bool is_old_version = false;  // Its records are still good, but need a new header before ours.
};

// Gives every intact fact to `on_fact`, also those beyond damage. It fails only for a file that is
// no journal or is from a later release.
Result<Scan> scan(std::string_view bytes, const std::function<void(pb::Fact)>& on_fact);

// Scans a journal that comes in pieces, which may end anywhere.
class Reader {
 public:
  Result<> add(std::string_view piece, const std::function<void(pb::Fact)>& on_fact);

  [[nodiscard]] std::uint64_t damaged_bytes() const { return damaged_bytes_ + damaged_tail_; }

 private:
  std::string unread_;  // Behind a header.
  std::uint64_t damaged_bytes_ = 0;
  std::uint64_t damaged_tail_ = 0;  // Of `unread_`, where the next piece may yet start a record.
};

}  // namespace towline::core::journal
