// Reads the journal in pieces for clients, which keep their own place. Every call can block.
#pragma once

#include <cstdint>
#include <optional>

#include "base/time.hpp"
#include "client.pb.h"
#include "io/fd.hpp"

namespace towline::host {

class JournalReader {
 public:
  // `size` is how much of the current file has been synced.
  Result<pb::Reply::JournalBytes> read(const pb::Request::ReadJournal& from, const io::Fd& current,
                                       std::uint64_t size);

  // The end of the old file and `new_size` in its successor are the same moment of history.
  void on_replaced(io::Fd old, std::uint64_t old_size, std::uint64_t new_size);

 private:
  struct Replaced {
    std::uint64_t name = 0;
    io::Fd fd;  // Only if somebody may be reading it, since it takes up the disk.
    std::uint64_t size = 0;
    std::uint64_t goes_on_at = 0;
  };

  std::optional<Replaced> replaced_;
  std::optional<Instant> last_read_;
};

}  // namespace towline::host
