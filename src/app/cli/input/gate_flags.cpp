#include "app/cli/input/gate_flags.hpp"

#include "app/cli/input/values.hpp"
#include "base/limits.hpp"

namespace towline::app {

Result<std::vector<std::uint32_t>> parse_awaited(std::string_view text) {
  if (text == "last") return std::vector{kLastJob};
  const Result<IdSet> ids = IdSet::parse(text);
  if (!ids) return fail("{}; give job ids like 3 or 1-5,9, or `last`", ids.error().message);
  if (ids->contains(0)) return fail("there is no job 0");
  if (std::cmp_greater(ids->size(), limits::kAwaitedJobs)) {
    return fail("a job can wait for at most {} others", limits::kAwaitedJobs);
  }
  std::vector<std::uint32_t> jobs;
  jobs.reserve(ids->size());
  for (std::uint64_t at = 0; at < ids->size(); ++at) jobs.push_back(ids->at(at));
  return jobs;
}

void GateFlags::declare(Syntax& syntax) {
  syntax.option(
      "--after", "JOBS", after, parse_awaited,
      "Start when these jobs have finished, and abort if they do not: 3, 1-5,9 or `last`");
  syntax.option("--after-any", "JOBS", after_any, parse_awaited,
                "Start when these jobs have ended, in whatever way");
  declare_max_running(syntax);
}

void GateFlags::declare_max_running(Syntax& syntax) {
  syntax.option("--max-running", "N", max_running, parse_count,
                "Run at most this many of the job's tasks at a time [0, unlimited]");
}

void GateFlags::fall_back_on(const GateFlags& script) {
  if (after.empty()) after = script.after;
  if (after_any.empty()) after_any = script.after_any;
  if (!max_running) max_running = script.max_running;
}

void GateFlags::apply_to(pb::JobSpec& spec) const {
  spec.mutable_after()->Add(after.begin(), after.end());
  spec.mutable_after_any()->Add(after_any.begin(), after_any.end());
  spec.set_max_running(max_running.value_or(0));
}

}  // namespace towline::app
