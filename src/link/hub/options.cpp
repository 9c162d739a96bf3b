#include "base/duration.hpp"
#include "io/system.hpp"
#include "link/hub/errors.hpp"
#include "link/net/settings.hpp"

namespace towline::link {
namespace {

Result<> set_option(HubOptions& options, std::string_view name, std::string_view value) {
  using std::chrono::ceil;
  using std::chrono::milliseconds;
  if (name == "interfaces") {
    options.interfaces = TRY(parse_interfaces(value));
  } else if (name == "exclude-interfaces") {
    options.exclude_interfaces = TRY(parse_interfaces(value));
  } else if (name == "recovery-interval") {
    options.recovery_interval = ceil<milliseconds>(TRY(parse_recovery_interval(value)));
  } else if (name == "recovery-retries") {
    options.recovery_retries = TRY(parse_recovery_retries(value));
  } else if (name == "lost-after") {
    options.lost_after =
        value == "inf" ? milliseconds::max() : ceil<milliseconds>(TRY(parse_duration(value)));
  } else {
    return fail(
        "there is no such option; there are interfaces, exclude-interfaces, recovery-interval, "
        "recovery-retries and lost-after");
  }
  return {};
}

void throw_about(std::string_view subject, const Result<>& result) {
  if (!result) throw HubError{fmt::format("{}: {}", subject, result.error().message)};
}

}  // namespace

void HubOptions::set(std::string_view name, std::string_view value) {
  throw_about(name, set_option(*this, name, value));
}

HubOptions HubOptions::with_environment() const {
  HubOptions options = *this;
  const auto take = [&](const char* variable, std::string_view name) {
    const std::string value = io::environment_variable(variable).value_or("");
    if (!value.empty()) throw_about(variable, set_option(options, name, value));
  };
  take("TOWLINE_INTERFACES", "interfaces");
  take("TOWLINE_EXCLUDE_INTERFACES", "exclude-interfaces");
  take("TOWLINE_RECOVERY_INTERVAL", "recovery-interval");
  take("TOWLINE_RECOVERY_RETRIES", "recovery-retries");
  return options;
}

}  // namespace towline::link
