// Signals by name. The numbers are Linux's, on x86, ARM and POWER.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.hpp"

namespace towline {

inline constexpr std::uint32_t kSigInt = 2;
inline constexpr std::uint32_t kSigKill = 9;
inline constexpr std::uint32_t kSigTerm = 15;
inline constexpr std::uint32_t kSigStop = 19;
inline constexpr std::uint32_t kLastSignal = 64;

// "USR1", "SIGusr1" or "10".
Result<std::uint32_t> parse_signal(std::string_view text);
// "SIGUSR1", or the number for one that has no name.
std::string signal_name(std::uint32_t signal);

}  // namespace towline
