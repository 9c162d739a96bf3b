#include "app/cli/input/lane_flags.hpp"

#include "app/cli/input/values.hpp"

namespace towline::app {
namespace {

template <class T>
Result<T> given_or_set(const std::optional<T>& given, std::string_view variable,
                       Result<T> (*parse)(std::string_view), const T& otherwise) {
  return given ? *given : TRY(setting(variable, parse)).value_or(otherwise);
}

}  // namespace

void InterfaceFlags::declare(Syntax& syntax) {
  syntax.option("--interfaces", "LIST", include_, link::parse_interfaces,
                "Use only these networks, like eth0,ib*,10.1.0.0/16 [all]");
  syntax.option("--exclude-interfaces", "LIST", exclude_, link::parse_interfaces,
                "Never use these networks");
}

Result<link::InterfaceFilter> InterfaceFlags::make_filter() const {
  link::InterfaceFilter filter;
  filter.include = TRY(given_or_set(include_, "INTERFACES", link::parse_interfaces, {}));
  filter.exclude = TRY(given_or_set(exclude_, "EXCLUDE_INTERFACES", link::parse_interfaces, {}));
  TRY(link::check_against_host(filter));
  return filter;
}

void RecoveryFlags::declare(Syntax& syntax) {
  const auto parse_retries = [](std::string_view text) -> Result<decltype(retries_)> {
    return std::make_optional(TRY(link::parse_recovery_retries(text)));
  };
  syntax.option("--recovery-interval", "TIME", interval_, link::parse_recovery_interval,
                "How often to try again to rebuild a failed lane to the server [5s]");
  syntax.option("--recovery-retries", "COUNT", retries_, parse_retries,
                "How many times to try, while other lanes work [inf]");
}

Result<link::Recovery> RecoveryFlags::make_recovery() const {
  link::Recovery recovery;
  recovery.interval = TRY(given_or_set(interval_, "RECOVERY_INTERVAL",
                                       link::parse_recovery_interval, recovery.interval));
  recovery.retries =
      TRY(given_or_set(retries_, "RECOVERY_RETRIES", link::parse_recovery_retries, {}));
  return recovery;
}

}  // namespace towline::app
