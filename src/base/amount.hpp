// Quantities of a resource, in fixed point with four decimals.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.hpp"

namespace towline {

using Amount = std::uint64_t;

inline constexpr Amount kUnit = 10'000;
inline constexpr Amount kLargestAmount = ((Amount{UINT32_MAX} + 1) * kUnit) - 1;

// "3", "0.25", "10_000".
Result<Amount> parse_amount(std::string_view text);
// Without trailing zeros.
std::string format_amount(Amount amount);

}  // namespace towline
