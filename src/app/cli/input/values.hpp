// The grammars of option values.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "base/duration.hpp"
#include "base/id_set.hpp"
#include "base/ip.hpp"
#include "client.pb.h"
#include "io/system.hpp"

namespace towline::app {

template <class T>
Result<T> parse_choice(std::string_view text,
                       std::initializer_list<std::pair<std::string_view, T>> choices) {
  std::string names;
  for (const auto& [name, value] : choices) {
    if (name == text) return value;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", name);
  }
  return fail("'{}' is not one of: {}", text, names);
}

// The variable TOWLINE_<name>, or else HQ_<name>. An empty one counts as unset.
template <class T>
Result<std::optional<T>> setting(std::string_view name, Result<T> (*parse)(std::string_view)) {
  for (const char* prefix : {"TOWLINE", "HQ"}) {
    const std::string variable = fmt::format("{}_{}", prefix, name);
    const std::string text = io::environment_variable(variable).value_or("");
    if (text.empty()) continue;
    Result<T> value = parse(text);
    if (!value) return fail("{}: {}", variable, value.error().message);
    return *std::move(value);
  }
  return std::nullopt;
}

Result<std::string> parse_text(std::string_view text);
Result<std::string> parse_path(std::string_view text);
Result<std::uint32_t> parse_count(std::string_view text);
Result<double> parse_number(std::string_view text);
Result<std::uint16_t> parse_port(std::string_view text);
Result<Ip> parse_address(std::string_view text);
Result<std::int32_t> parse_priority(std::string_view text);
Result<Duration> parse_positive_duration(std::string_view text);
// Without a unit, 30 could be minutes as well as seconds.
Result<Duration> parse_with_units(std::string_view text);
// Long enough to hold a few round trips.
Result<Duration> parse_timeout(std::string_view text);

// "last", "all" or ids; "last" or ids; "last" or one id.
Result<pb::Selector> parse_selector(std::string_view text);
Result<pb::Selector> parse_last_or_ids(std::string_view text);
Result<pb::Selector> parse_last_or_id(std::string_view text);

using States = std::set<pb::TaskState>;
Result<States> parse_states(std::string_view text);

struct CrashLimit {
  std::uint32_t crashes = 5;  // 0 is unlimited.
  bool never_restarts = false;
};
Result<CrashLimit> parse_crash_limit(std::string_view text);

Result<pb::TaskSpec::Pin> parse_pin(std::string_view text);
Result<pb::Variable> parse_variable(std::string_view text);
// "none", PATH, "PATH:rm-if-finished" or ":rm-if-finished", which leaves the path empty.
Result<pb::Sink> parse_sink(std::string_view text);

}  // namespace towline::app
