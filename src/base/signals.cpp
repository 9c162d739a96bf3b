#include "base/signals.hpp"

#include <array>

#include "base/text.hpp"

namespace towline {
namespace {

constexpr std::array kSignalNames{
    "HUP",  "INT",  "QUIT", "ILL",    "TRAP",   "ABRT",  "BUS",  "FPE",  "KILL", "USR1", "SEGV",
    "USR2", "PIPE", "ALRM", "TERM",   "STKFLT", "CHLD",  "CONT", "STOP", "TSTP", "TTIN", "TTOU",
    "URG",  "XCPU", "XFSZ", "VTALRM", "PROF",   "WINCH", "IO",   "PWR",  "SYS"};

}  // namespace

Result<std::uint32_t> parse_signal(std::string_view text) {
  const std::string given = in_lower_case(text);
  for (std::uint32_t signal = 1; signal <= kLastSignal; ++signal) {
    const std::string name = in_lower_case(signal_name(signal));
    if (given == name || "sig" + given == name || given == std::to_string(signal)) return signal;
  }
  return fail("'{}' is not a signal; give a name like TERM or USR1, or a number up to {}", text,
              kLastSignal);
}

std::string signal_name(std::uint32_t signal) {
  if (signal < 1 || signal > kSignalNames.size()) return std::to_string(signal);
  return fmt::format("SIG{}", kSignalNames.at(signal - 1));
}

}  // namespace towline
