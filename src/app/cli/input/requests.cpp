#include "app/cli/input/requests.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>

#include "app/cli/input/values.hpp"
#include "base/text.hpp"
#include "core/model/resources.hpp"

namespace towline::app {
namespace {

using core::kMemory;

// Takes the leading characters that are among `characters` off `text`, and the blanks after them.
std::string_view take(std::string_view& text, std::string_view characters) {
  const std::string_view taken = text.substr(0, text.find_first_not_of(characters));
  text = trim(text.substr(taken.size()));
  return taken;
}

Result<pb::Need::Policy> parse_policy(std::string_view text) {
  if (text.empty()) return pb::Need::COMPACT;
  return parse_choice<pb::Need::Policy>(text, {{"compact", pb::Need::COMPACT},
                                               {"compact!", pb::Need::STRICT_COMPACT},
                                               {"tight", pb::Need::TIGHT},
                                               {"tight!", pb::Need::STRICT_TIGHT},
                                               {"scatter", pb::Need::SCATTER}});
}

// As in Slurm, G, GB and GiB all mean 1024 MiB.
Result<Amount> in_mebibytes(Amount amount, std::string_view unit) {
  const std::size_t power = std::string_view{"KkMmGgTt"}.find(unit.front());
  if (power == std::string_view::npos ||
      std::ranges::count(split(",b,B,i,ib,iB,IB", ','), unit.substr(1)) == 0) {
    return fail("'{}' is not a unit of memory; use KiB, MiB, GiB or TiB", unit);
  }
  if (power < 2) return (amount + 1023) / 1024;
  const std::size_t shift = 10 * ((power / 2) - 1);
  if (amount > kLargestAmount >> shift) return fail("the amount must be below 2^32 MiB");
  return amount << shift;
}

bool is_name(std::string_view text) {
  return !text.empty() && std::isalpha(static_cast<unsigned char>(text.front())) != 0 &&
         std::ranges::all_of(
             text, [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '/'; });
}

}  // namespace

Result<pb::Need> parse_need(std::string_view resource, std::string_view text) {
  if (!is_name(resource)) {
    return fail(
        "no worker can have this resource; a name is a letter and then letters, digits or '/'");
  }
  std::string_view rest = trim(text);
  if (rest == "all") return core::make_need(resource, 0, pb::Need::ALL);
  const std::string_view number = take(rest, "0123456789_.");
  if (number.empty() || rest.starts_with(',')) {
    return fail("'{}' is not a request; write it like 4, 0.5, '8 scatter' or all", text);
  }
  Amount amount = TRY(parse_amount(number));
  if (resource == kMemory && !parse_policy(rest)) {
    const std::string_view unit = rest.substr(0, rest.find_first_of(" \t"));
    amount = TRY(in_mebibytes(amount, unit));
    rest = trim(rest.substr(unit.size()));
  }
  if (amount == 0 && resource != kMemory) return fail("the amount must be above 0");
  return core::make_need(resource, amount, TRY(parse_policy(rest)));
}

Result<pb::Need> parse_cpu_need(std::string_view text) { return parse_need(core::kCpus, text); }

Result<pb::Need> parse_named_need(std::string_view text) {
  const std::size_t equals = text.find('=');
  const std::string_view name = trim(text.substr(0, equals));
  if (equals == std::string_view::npos || !is_name(name)) {
    return fail(
        "'{}' is not NAME=AMOUNT, where the name is a letter and then letters, digits or '/'",
        text);
  }
  return parse_need(name, text.substr(equals + 1));
}

Result<std::uint64_t> parse_size(std::string_view text) {
  std::string_view unit = trim(text);
  const std::string_view number = take(unit, "0123456789_.");
  if (number == "0" && unit.empty()) return 0;
  if (number.empty()) return fail("'{}' is not a size like 500MiB or 20GiB", text);
  if (unit.empty()) return fail("'{}' has no unit; give a size like 500MiB or 20GiB", text);
  const Amount mebibytes = TRY(in_mebibytes(TRY(parse_amount(number)), unit));
  return mebibytes * 1024 / kUnit * 1024;
}

Result<Amount> weight_from(double weight) {
  const double scaled = std::round(weight * kUnit);
  if (scaled >= 1 && scaled <= static_cast<double>(kLargestAmount)) {
    return static_cast<Amount>(scaled);
  }
  return fail("a weight must be at least 0.0001, and below 2^32");
}

Result<Amount> parse_weight(std::string_view text) { return weight_from(TRY(parse_number(text))); }

bool asks_for_nothing(const pb::Need& need) {
  return need.amount() == 0 && need.policy() != pb::Need::ALL;
}

}  // namespace towline::app
