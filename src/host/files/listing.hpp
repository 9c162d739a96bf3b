// Lists files with their checksums.
#pragma once

#include <map>
#include <mutex>
#include <string>

#include "host/files/access.hpp"

namespace towline::host {

// Remembers checksums, so that an input which many tasks share is read once. For any thread.
class Digests {
 public:
  Carried<std::string> of(const std::string& path, const struct stat& status);

 private:
  std::mutex mutex_;
  std::map<std::pair<dev_t, std::uint64_t>, std::string> by_stamp_;
};

core::disk::Answer carry_out(const core::disk::List& work, Digests& digests);

}  // namespace towline::host
