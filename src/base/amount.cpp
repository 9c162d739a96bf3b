#include "base/amount.hpp"

#include "base/text.hpp"

namespace towline {

Result<Amount> parse_amount(std::string_view text) {
  const auto parts = split(text, '.');
  const std::string_view decimals = parts.size() > 1 ? parts[1] : "0";
  const auto whole = parse_uint(parts.front());
  if (!whole || parts.size() > 2 || decimals.empty() || decimals.size() > 4 ||
      decimals.find_first_not_of("0123456789") != std::string_view::npos) {
    return fail("'{}' is not an amount; write it like 4 or 0.25, below 2^32, with up to 4 decimals",
                text);
  }
  return (*whole * kUnit) + parse_uint(fmt::format("{:0<4}", decimals)).value();
}

std::string format_amount(Amount amount) {
  std::string text = fmt::format("{}.{:04}", amount / kUnit, amount % kUnit);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text;
}

}  // namespace towline
