#include "app/cli/input/values.hpp"

#include <charconv>

#include "app/client/client.hpp"
#include "base/text.hpp"
#include "io/address.hpp"

namespace towline::app {
namespace {

Result<std::uint32_t> parse_between(std::string_view text, std::uint32_t least,
                                    std::uint32_t most) {
  const auto value = parse_uint(text);
  if (value && *value >= least && *value <= most) return *value;
  return fail("'{}' is not a whole number from {} to {}", text, least, most);
}

}  // namespace

Result<std::string> parse_text(std::string_view text) { return std::string{text}; }

Result<std::string> parse_path(std::string_view text) {
  if (text.empty()) return fail("it cannot be empty");
  return std::string{text};
}

Result<std::uint32_t> parse_count(std::string_view text) {
  return parse_between(text, 0, UINT32_MAX);
}

Result<double> parse_number(std::string_view text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{} || end != text.end()) return fail("'{}' is not a number", text);
  return number;
}

Result<std::uint16_t> parse_port(std::string_view text) {
  return static_cast<std::uint16_t>(TRY(parse_between(text, 0, UINT16_MAX)));
}

Result<Ip> parse_address(std::string_view text) {
  if (const auto ip = io::parse_ip(text)) return *ip;
  return fail("'{}' is not an IP address, like 127.0.0.1 or ::1", text);
}

Result<std::int32_t> parse_priority(std::string_view text) {
  std::int32_t value = 0;
  const std::string_view digits = text.starts_with('+') ? text.substr(1) : text;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  if (error == std::errc{} && end == digits.end()) return value;
  return fail("'{}' is not a whole number from {} to {}", text, INT32_MIN, INT32_MAX);
}

Result<Duration> parse_positive_duration(std::string_view text) {
  const Duration span = TRY(parse_duration(text));
  if (span == 0s) return fail("it must be longer than zero");
  return span;
}

Result<Duration> parse_with_units(std::string_view text) {
  if (text.find_first_not_of("0123456789_: \t") != std::string_view::npos) {
    return parse_duration(text);
  }
  return fail("'{}' has no unit; write it like 90s or 1h30m", text);
}

Result<Duration> parse_timeout(std::string_view text) {
  const Duration span = TRY(parse_duration(text));
  if (span < 1s) return fail("it must be at least 1s");
  return span;
}

Result<pb::Selector> parse_selector(std::string_view text) {
  return text == "all" ? select_all() : parse_last_or_ids(text);
}

Result<pb::Selector> parse_last_or_ids(std::string_view text) {
  if (text == "all") return fail("`all` does not work here; give ids like 3 or 1-5,9, or `last`");
  if (text != "last") return select_ids(TRY(IdSet::parse(text)));
  pb::Selector selector;
  selector.set_kind(pb::Selector::LAST);
  return selector;
}

Result<pb::Selector> parse_last_or_id(std::string_view text) {
  if (text != "last" && !parse_uint(text)) return fail("'{}' is neither one id nor `last`", text);
  return parse_last_or_ids(text);
}

Result<States> parse_states(std::string_view text) {
  States states;
  for (const std::string_view name : split(text, ',')) {
    states.insert(TRY(parse_choice<pb::TaskState>(trim(name), {{"waiting", pb::WAITING},
                                                               {"running", pb::RUNNING},
                                                               {"finished", pb::FINISHED},
                                                               {"failed", pb::FAILED},
                                                               {"canceled", pb::CANCELED},
                                                               {"aborted", pb::ABORTED},
                                                               {"opened", pb::OPENED}})));
  }
  return states;
}

Result<CrashLimit> parse_crash_limit(std::string_view text) {
  if (text == "unlimited") return CrashLimit{0};
  if (text == "never-restart") return CrashLimit{1, true};
  if (const auto count = parse_between(text, 1, UINT16_MAX)) return CrashLimit{*count};
  return fail("'{}' is not `never-restart`, `unlimited` or a whole number from 1 to {}", text,
              UINT16_MAX);
}

Result<pb::TaskSpec::Pin> parse_pin(std::string_view text) {
  using Spec = pb::TaskSpec;
  return parse_choice<Spec::Pin>(
      text, {{"taskset", Spec::TASKSET}, {"omp", Spec::OMP}, {"none", Spec::UNPINNED}});
}

Result<pb::Variable> parse_variable(std::string_view text) {
  const std::size_t equals = text.find('=');
  if (text.empty() || equals == 0) return fail("'{}' has no name; write it as NAME=VALUE", text);
  pb::Variable variable;
  variable.set_name(std::string{text.substr(0, equals)});
  if (equals != std::string_view::npos) variable.set_value(std::string{text.substr(equals + 1)});
  return variable;
}

Result<pb::Sink> parse_sink(std::string_view text) {
  pb::Sink sink;
  if (text == "none") return sink;
  const auto parts = split(text, ':');
  if (text.empty() || parts.size() > 2 || (parts.size() == 2 && parts.back() != "rm-if-finished")) {
    return fail("'{}' is not `none`, PATH or PATH:rm-if-finished; the path cannot contain ':'",
                text);
  }
  sink.set_kind(pb::Sink::FILE);
  sink.set_path(std::string{parts.front()});
  sink.set_remove_if_finished(parts.size() == 2);
  return sink;
}

}  // namespace towline::app
