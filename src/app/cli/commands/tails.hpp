// Prints what has been added to the output files of tasks since they were last looked at.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "app/cli/views/console.hpp"
#include "model.pb.h"

namespace towline::app {

class Tails {
 public:
  // With `keeps_lines_whole`, a running task's last line is held back until it is complete.
  Tails(Console& console, bool with_headers, bool keeps_lines_whole)
      : console_(console), with_headers_(with_headers), keeps_lines_whole_(keeps_lines_whole) {}

  // Fails only if the console does.
  Result<> catch_up(std::uint32_t job, const pb::TaskInfo& task, const std::string& path);

 private:
  using Key = std::pair<std::uint32_t, std::uint32_t>;  // Job and task.

  struct Tail {
    std::uint32_t instance = 0;
    bool is_complete = false;
    bool has_seen_the_next = false;
    std::uint64_t printed = 0;
    std::uint64_t inode = 0;
  };

  Result<> print_rest(Key key, Tail& tail, const std::string& path, bool is_final);

  Console& console_;
  bool with_headers_;
  bool keeps_lines_whole_;
  std::map<Key, Tail> tails_;
  std::optional<Key> last_printed_;
};

}  // namespace towline::app
