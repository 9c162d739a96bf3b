#include "host/batch/system.hpp"

#include <sys/wait.h>

#include <algorithm>

#include "base/text.hpp"

namespace towline::host {
namespace {

bool mentions(std::string_view text, std::initializer_list<std::string_view> phrases) {
  return std::ranges::any_of(phrases, [lower = in_lower_case(text)](std::string_view phrase) {
    return lower.contains(phrase);
  });
}

}  // namespace

bool has_lost_touch(const ToolRun& ran) {
  return !ran.status || WIFSIGNALED(*ran.status) ||
         mentions(ran.err, {"timed out", "timeout", "zero bytes", "connection reset", "broken pipe",
                            "send failure", "receive failure", "unexpected message", "end of file",
                            "premature end", "communication failure", "protocol error"});
}

bool complains_only_of_old_jobs(const ToolRun& ran) {
  return ran.status && std::ranges::all_of(split(trim(ran.err), '\n'), [](std::string_view line) {
           return mentions(line, {"invalid job id", "already completing or completed",
                                  "unknown job id", "job has finished"});
         });
}

}  // namespace towline::host
