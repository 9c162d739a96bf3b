#include "app/cli/input/policy_flags.hpp"

#include <algorithm>
#include <array>

#include "app/cli/input/requests.hpp"
#include "app/cli/input/values.hpp"
#include "base/signals.hpp"
#include "core/model/policy.hpp"

namespace towline::app {
namespace {

Result<> add_exit_codes(std::string_view text,
                        google::protobuf::RepeatedField<std::uint32_t>& codes) {
  const Result<IdSet> set = IdSet::parse(text);
  if (!set || set->contains(0) || set->first_from(256)) {
    return fail("'{}' is not a list of exit codes from 1 to 255, like 75 or 1,130-143", text);
  }
  for (std::uint64_t at = 0; at < set->size(); ++at) codes.Add(set->at(at));
  return {};
}

Result<> read_warning(std::string_view text, pb::Policy& policy) {
  const std::size_t at = text.find('@');
  if (at == std::string_view::npos) return fail("'{}' is not SIGNAL@LEAD, like USR1@5m", text);
  policy.set_warn_signal(TRY(parse_signal(text.substr(0, at))));
  policy.set_warn_lead(TRY(parse_positive_duration(text.substr(at + 1))).count());
  return {};
}

Result<> read_memory_factor(std::string_view text, pb::Policy& policy) {
  policy.set_memory_factor(parse_number(text).value_or(0));
  if (policy.memory_factor() > 1) return {};
  return fail("'{}' is not a number above 1, like 2 or 1.5", text);
}

struct PolicySetting {
  std::string_view flag;
  const char* value_name;
  const char* help;
  Result<> (*read)(std::string_view text, pb::Policy& policy);

  [[nodiscard]] Result<pb::Policy> parse(std::string_view text) const {
    pb::Policy policy;
    TRY(read(text, policy));
    return policy;
  }
};

constexpr std::array<PolicySetting, 8> kPolicySettings{{
    {"retries", "N", "Run a task that fails again, up to N times, on another worker if one is free",
     [](std::string_view text, pb::Policy& policy) -> Result<> {
       policy.set_retries(TRY(parse_count(text)));
       return {};
     }},
    {"retry-delay", "TIME", "Wait this long before the first retry, and twice as long each time",
     [](std::string_view text, pb::Policy& policy) -> Result<> {
       policy.set_retry_delay(TRY(parse_duration(text)).count());
       return {};
     }},
    {"retry-on", "CODES", "Retry only after these exit codes: 1,75 [any failure]",
     [](std::string_view text, pb::Policy& policy) {
       return add_exit_codes(text, *policy.mutable_retry_on());
     }},
    {"requeue-on", "CODES", "With these exit codes a task asks to go on later, which is no failure",
     [](std::string_view text, pb::Policy& policy) {
       return add_exit_codes(text, *policy.mutable_requeue_on());
     }},
    {"stop-signal", "SIGNAL", "Stop a task with this, and kill it after its --grace [INT]",
     [](std::string_view text, pb::Policy& policy) -> Result<> {
       policy.set_stop_signal(TRY(parse_signal(text)));
       return {};
     }},
    {"warn-signal", "SIGNAL@LEAD",
     "Send this so long before the task or its worker must end: USR1@5m", read_warning},
    {"mem", "SIZE", "Reserve this much memory for each task, and kill one that uses more: 2G",
     [](std::string_view text, pb::Policy& policy) -> Result<> {
       policy.set_memory(TRY(parse_size(text)));
       return {};
     }},
    {"retry-mem-factor", "X", "Retry a task that ran out of memory with X times as much",
     read_memory_factor},
}};

const PolicySetting* setting_with_key(std::string_view key) {
  const auto is_alike = [](char left, char right) { return (left == '-' ? '_' : left) == right; };
  const auto* found = std::ranges::find_if(kPolicySettings, [&](const PolicySetting& each) {
    return std::ranges::equal(each.flag, key, is_alike);
  });
  return found == kPolicySettings.end() ? nullptr : found;
}

}  // namespace

void PolicyFlags::declare(Syntax& syntax) {
  for (const PolicySetting& setting : kPolicySettings) {
    syntax.parameters.push_back({fmt::format("--{}", setting.flag), setting.value_name,
                                 setting.help, [this, &setting](std::string_view text) -> Result<> {
                                   by_flag_[setting.flag] = TRY(setting.parse(text));
                                   return {};
                                 }});
  }
}

bool PolicyFlags::has_key(std::string_view key) { return setting_with_key(key) != nullptr; }

Result<> PolicyFlags::set_key(std::string_view key, std::string_view text) {
  const PolicySetting* setting = setting_with_key(key);
  if (setting == nullptr) return fail("there is no such key");
  by_flag_[setting->flag] = TRY(setting->parse(text));
  return {};
}

void PolicyFlags::fall_back_on(const PolicyFlags& script) {
  by_flag_.insert(script.by_flag_.begin(), script.by_flag_.end());
}

void PolicyFlags::apply_to(pb::TaskSpec& task) const {
  for (const auto& [flag, part] : by_flag_) {
    if (!core::is_empty(part)) task.mutable_policy()->MergeFrom(part);
  }
  // So `--retries 0` can turn off what a script's directives have set up.
  if (by_flag_.contains("retries") && task.has_policy() && task.policy().retries() == 0) {
    task.mutable_policy()->clear_retry_on();
    if (task.policy().requeue_on().empty()) task.mutable_policy()->clear_retry_delay();
    if (core::is_empty(task.policy())) task.clear_policy();
  }
  if (task.policy().memory() > 0) core::set_memory(task, task.policy().memory());
}

}  // namespace towline::app
