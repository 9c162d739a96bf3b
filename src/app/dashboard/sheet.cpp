#include "app/dashboard/sheet.hpp"

#include <algorithm>
#include <cmath>

#include "base/duration.hpp"

namespace towline::app {

void Sheet::tidy() {
  for (auto at = std::ssize(columns) - 1; at > 0; --at) {
    if (!std::ranges::all_of(rows, [&](const Row& row) { return row.cells.at(at).is_empty(); })) {
      continue;
    }
    columns.erase(columns.begin() + at);
    for (Row& row : rows) row.cells.erase(row.cells.begin() + at);
  }
}

void Sheet::keep_rows(std::size_t most) {
  total = std::max<std::uint64_t>(total, rows.size());
  rows.resize(std::min(rows.size(), most));
  if (rows.size() < total) note = fmt::format("{} of {}", rows.size(), grouped(total));
  tidy();
}

std::string grouped(std::uint64_t number) {
  return number < 1000 ? std::to_string(number)
                       : fmt::format("{},{:03}", grouped(number / 1000), number % 1000);
}

std::string rounded(double number) {
  if (number >= 100) return grouped(static_cast<std::uint64_t>(std::llround(number)));
  return number >= 0.1 ? fmt::format("{:.3g}", number)
                       : fmt::format("{:g}", std::round(number * 1e4) / 1e4);
}

std::string briefly(std::int64_t ns) {
  const Duration span{std::max<std::int64_t>(ns, 0)};
  if (span < 1s) return format_roughly(span);
  if (span < 10s) return fmt::format("{:.2g}s", to_seconds(span));
  if (span >= 24h) return format_duration(std::chrono::floor<std::chrono::hours>(span));
  return format_roughly(std::chrono::floor<std::chrono::seconds>(span));
}

std::string percent(double part, double whole) {
  if (part <= 0 || whole <= 0) return "0%";
  if (part >= whole) return "100%";
  return part * 100 < whole ? "<1%" : fmt::format("{}%", static_cast<int>(100 * part / whole));
}

}  // namespace towline::app
