#include "app/cli/views/policy_wording.hpp"

#include <fmt/ranges.h>

#include <array>
#include <vector>

#include "base/duration.hpp"
#include "base/signals.hpp"
#include "core/cards/terms.hpp"
#include "core/model/summaries.hpp"

namespace towline::app {

std::string_view name_of(pb::PastAttempt::Sequel sequel) {
  constexpr std::array kNames{"interrupted", "retried", "requeued", "pardoned", "rerun", "moved"};
  const auto number = static_cast<std::size_t>(sequel);
  return number < kNames.size() ? kNames.at(number) : "unknown";
}

std::string_view name_of(pb::Outcome::Kind kind) {
  switch (kind) {
    case pb::Outcome::EXITED:
      return "exit_code";
    case pb::Outcome::SIGNALED:
      return "signal";
    case pb::Outcome::NOT_STARTED:
      return "not_started";
    case pb::Outcome::TIMED_OUT:
      return "time_limit";
    case pb::Outcome::OUT_OF_MEMORY:
      return "out_of_memory";
    case pb::Outcome::OUTPUT_LOST:
    case pb::Outcome::FILES_LOST:
      return "output_lost";
    default:
      return "interrupted";
  }
}

std::string describe_ending(const pb::PastAttempt& attempt) {
  const std::string text = core::explain(attempt.outcome());
  return text.empty() ? "stopped" : text;
}

std::string describe_policy(const pb::TaskSpec& task) {
  const pb::Policy& policy = task.policy();
  std::vector<std::string> lines;
  const auto add = [&](bool is_set, std::string_view flag, const auto& value) {
    if (is_set) lines.push_back(fmt::format("--{} {}", flag, value));
  };
  const auto list = [](const auto& codes) { return fmt::format("{}", fmt::join(codes, ",")); };
  if (policy.is_call()) lines.emplace_back("calls in a warm interpreter");
  add(policy.retries() > 0, "retries", policy.retries());
  add(policy.retry_delay() > 0, "retry-delay", format_duration(Duration{policy.retry_delay()}));
  add(!policy.retry_on().empty(), "retry-on", list(policy.retry_on()));
  add(!policy.requeue_on().empty(), "requeue-on", list(policy.requeue_on()));
  add(policy.stop_signal() != 0, "stop-signal", signal_name(policy.stop_signal()));
  add(task.terms().has_grace(), "grace", format_duration(Duration{task.terms().grace()}));
  add(policy.warn_signal() != 0, "warn-signal",
      signal_name(policy.warn_signal()) + "@" + format_duration(Duration{policy.warn_lead()}));
  add(policy.memory() > 0, "mem", core::format_memory(policy.memory()));
  add(policy.memory_factor() > 0, "retry-mem-factor", policy.memory_factor());
  return fmt::format("{}", fmt::join(lines, "\n"));
}

std::string describe_gate(const pb::Gate& gate) {
  std::vector<std::string> lines;
  if (gate.is_held()) lines.emplace_back("held");
  if (gate.max_running() > 0) {
    lines.push_back(fmt::format("at most {} running", gate.max_running()));
  }
  if (!gate.awaited().empty()) {
    lines.push_back(fmt::format("after jobs: {}", fmt::join(gate.awaited(), ",")));
  }
  if (gate.aborted_by() != 0) {
    lines.push_back(fmt::format("aborted, because job {} did not finish", gate.aborted_by()));
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

}  // namespace towline::app
