#include "app/cli/run/meter.hpp"

#include <algorithm>
#include <cmath>

#include "app/cli/views/wording.hpp"
#include "base/duration.hpp"
#include "base/limits.hpp"
#include "core/model/summaries.hpp"

namespace towline::app {
namespace {

// The rate looks back over at least this long, and over at least this many changes.
constexpr Duration kWindow = 20s;
constexpr std::size_t kSamples = 50;
constexpr std::size_t kWidestBar = 30;

std::string format_rate(double per_second) {
  if (per_second >= 1) return fmt::format("{:.{}f}/s", per_second, per_second < 10 ? 1 : 0);
  if (per_second * 60 >= 1) return fmt::format("{:.1f}/min", per_second * 60);
  return fmt::format("{:.1f}/h", per_second * 3600);
}

}  // namespace

double Meter::rate(Instant now, std::uint64_t ended) {
  if (ended > samples_.back().ended) samples_.push_back({now, ended});
  while (samples_.size() > kSamples && now - samples_[1].time > kWindow) samples_.pop_front();
  const double seconds = to_seconds(now - samples_.front().time);
  return seconds > 0 ? static_cast<double>(samples_.back().ended - samples_.front().ended) / seconds
                     : 0;
}

std::string Meter::line(Instant now, const pb::TaskCounts& counts, std::size_t columns,
                        bool has_colors) {
  const std::uint64_t left = core::unfinished(counts);
  const std::uint64_t ended = core::total(counts) - left;
  std::string words = fmt::format(" {}/{}", ended, core::total(counts));
  if (counts.failed() > 0) words += fmt::format(", {} failed", counts.failed());
  if (counts.aborted() > 0) words += fmt::format(", {} aborted", counts.aborted());
  if (counts.running() > 0) words += fmt::format(", {} running", counts.running());
  if (const double per_second = rate(now, ended); per_second > 0) {
    const double seconds =
        std::min(std::ceil(static_cast<double>(left) / per_second), to_seconds(limits::kDuration));
    words += fmt::format(", {}, {} left", format_rate(per_second),
                         format_roughly(static_cast<std::int64_t>(seconds) * 1s));
  }

  const std::size_t fixed =
      words.size() + 3;  // The brackets, and the last column, which would wrap.
  if (columns < fixed + 5) return words.substr(1, columns - 1);
  pb::TaskCounts done = counts;  // A running task is no progress yet.
  done.set_waiting(left);
  done.clear_running();
  const Text bar = progress_bar(done, std::min(columns - fixed, kWidestBar));
  return (has_colors ? bar.colored() : without_colors(bar.colored())) + words;
}

}  // namespace towline::app
