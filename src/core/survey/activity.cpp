#include "core/survey/activity.hpp"

#include <algorithm>
#include <ranges>

#include "base/amount.hpp"

namespace towline::core {
namespace {

constexpr std::uint32_t kMostDoublings = 31;
constexpr std::uint32_t kRecentDoublings = 5;
constexpr std::int64_t kRecentBins = 120;
constexpr double kSecondsPerTick = to_seconds(Duration{1});  // A division for each event shows.
// The year 2106. A damaged journal or a wrong clock must not overflow any sum of times.
constexpr WallTime kEndOfTime{std::chrono::seconds{std::int64_t{1} << 32U}};

constexpr Duration width_after(std::uint32_t doublings) {
  return std::chrono::seconds{std::int64_t{1} << doublings};
}

WallTime on_the_calendar(WallTime time) { return std::clamp(time, WallTime{}, kEndOfTime); }

std::int64_t wrapping_sum(std::int64_t left, std::uint64_t right) {
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(left) + right);
}

// Shares out what happened in stretches of time among the columns that they overlap.
class Plotter {
 public:
  explicit Plotter(const Axis& axis) : axis_(axis) {
    const auto columns = static_cast<int>(axis.columns());
    plot_.mutable_cpus()->Resize(columns, 0);
    plot_.mutable_finished()->Resize(columns, 0);
    plot_.mutable_failed()->Resize(columns, 0);
    plot_.mutable_jobs()->Resize(columns, 0);
  }

  void spread(Period stretch, double mean, JobId job, double finished = 0, double failed = 0) {
    const Period shown = stretch.within(axis_.period);
    for (WallTime time = shown.from; time < shown.to;) {
      const auto at = static_cast<int>((time - axis_.period.from) / axis_.step);
      const WallTime start = axis_.period.from + (at * axis_.step);
      const Period column = Period{start, start + axis_.step}.within(axis_.period);
      const double seconds = to_seconds(column.within(shown).length());
      const double share = seconds / to_seconds(stretch.length());
      (*plot_.mutable_cpus())[at] +=
          static_cast<float>(std::max(mean, 0.0) / kUnit * seconds / to_seconds(column.length()));
      (*plot_.mutable_finished())[at] += static_cast<float>(finished * share);
      (*plot_.mutable_failed())[at] += static_cast<float>(failed * share);
      if (plot_.jobs(at) == 0 && (mean > 0 || finished + failed > 0)) plot_.set_jobs(at, raw(job));
      time = column.to;
    }
  }

  pb::Plot take() { return std::move(plot_); }

 private:
  Axis axis_;
  pb::Plot plot_;
};

}  // namespace

Axis Axis::over(Period period, std::size_t columns) {
  period.to = std::max(on_the_calendar(period.to), WallTime{1s});
  period.from = std::min(on_the_calendar(period.from), period.to - 1ms);
  for (std::uint32_t doublings = 0;; ++doublings) {
    const Duration step = width_after(doublings);
    const Axis axis{{period.from - (period.from.time_since_epoch() % step), period.to}, step};
    if (axis.columns() <= columns || doublings == kMostDoublings) return axis;
  }
}

std::size_t Axis::columns() const {
  return static_cast<std::size_t>((period.length() + step - 1ns) / step);
}

void Activity::add(WallTime time, const Event& event) {
  time = on_the_calendar(time);
  level_ += event.change;
  add_to(whole_, width_after(doublings_), time, event);
  if (doublings_ > kRecentDoublings) {
    add_to(recent_, width_after(kRecentDoublings), time, event);
    const std::int64_t oldest = recent_.back().index - kRecentBins;
    recent_.erase(recent_.begin(), std::ranges::lower_bound(recent_, oldest, {}, &Bin::index));
  }
  while (whole_.size() > most_bins_ && doublings_ < kMostDoublings) widen();
}

void Activity::add_to(Bins& bins, Duration width, WallTime time, const Event& event) {
  const auto time_into = [&](const Bin& bin) {
    return time.time_since_epoch() - (bin.index * width);
  };
  auto bin = bins.empty() ? bins.end() : bins.end() - 1;
  if (bin == bins.end() || time_into(*bin) < 0s || time_into(*bin) >= width) {
    const std::int64_t index = time.time_since_epoch() / width;
    bin = std::ranges::lower_bound(bins, index, {}, &Bin::index);
    if (bin == bins.end() || bin->index != index) bin = bins.insert(bin, {.index = index});
  }
  bin->change = wrapping_sum(bin->change, static_cast<std::uint64_t>(event.change));
  bin->moment += static_cast<double>(event.change) * static_cast<double>(time_into(*bin).count()) *
                 kSecondsPerTick;
  bin->finished += event.finished;
  bin->failed += event.failed;
  bin->job = event.job;
}

void Activity::widen() {
  if (doublings_ == kRecentDoublings) recent_ = whole_;
  const double seconds = to_seconds(width_after(doublings_++));
  Bins wider;
  for (const Bin& half : whole_) {
    if (wider.empty() || wider.back().index != half.index / 2) wider.push_back({half.index / 2});
    Bin& bin = wider.back();
    bin.change = wrapping_sum(bin.change, static_cast<std::uint64_t>(half.change));
    bin.moment +=
        half.moment + (half.index % 2 == 0 ? 0 : static_cast<double>(half.change) * seconds);
    bin.finished += half.finished;
    bin.failed += half.failed;
    bin.job = half.job;
  }
  whole_ = std::move(wider);
}

double Activity::cpus() const { return static_cast<double>(level_) / kUnit; }

// It goes back from the present, where the number is known.
pb::Plot Activity::plot(const Axis& axis, Period life) const {
  life = {on_the_calendar(life.from), on_the_calendar(life.to)};
  const bool is_recent =
      !recent_.empty() && axis.period.from.time_since_epoch() / width_after(kRecentDoublings) >=
                              recent_.back().index - kRecentBins;
  const Duration width = width_after(is_recent ? kRecentDoublings : doublings_);
  Plotter plotter{axis};
  auto level = static_cast<double>(level_);
  WallTime known_from = life.to;
  for (const Bin& bin : std::views::reverse(is_recent ? recent_ : whole_)) {
    const WallTime start{bin.index * width};
    if (start > life.to) {
      level -= static_cast<double>(bin.change);
      continue;
    }
    plotter.spread(Period{start + width, known_from}.within(life), level, bin.job);
    // An event can fall on the very end of the life.
    Period lived = Period{start, start + width}.within(life);
    const double area = (level * to_seconds(lived.to - start)) - bin.moment;
    lived.from = std::min(lived.from, lived.to - 1ms);
    plotter.spread(lived, area / to_seconds(lived.length()), bin.job,
                   static_cast<double>(bin.finished), static_cast<double>(bin.failed));
    level -= static_cast<double>(bin.change);
    known_from = start;
    if (start <= axis.period.from) break;
  }
  plotter.spread({life.from, known_from}, level, {});
  return plotter.take();
}

pb::Activity Activity::saved() const {
  pb::Activity saved;
  saved.set_doublings(doublings_);
  for (const Bins* bins : {&whole_, &recent_}) {
    for (const Bin& bin : *bins) {
      pb::Activity::Bin& each = bins == &whole_ ? *saved.add_whole() : *saved.add_recent();
      each.set_index(bin.index);
      each.set_change(bin.change);
      each.set_moment(bin.moment);
      each.set_finished(bin.finished);
      each.set_failed(bin.failed);
      each.set_job(raw(bin.job));
    }
  }
  return saved;
}

void Activity::restore(const pb::Activity& saved) {
  const auto bins_of = [](const auto& list, std::uint32_t doublings) {
    const std::int64_t last = kEndOfTime.time_since_epoch() / width_after(doublings);
    Bins bins;
    bins.reserve(static_cast<std::size_t>(list.size()));
    for (const pb::Activity::Bin& bin : list) {
      if (bin.index() <= (bins.empty() ? -1 : bins.back().index) || bin.index() > last) continue;
      bins.push_back({bin.index(), bin.change(), bin.moment(), bin.finished(), bin.failed(),
                      JobId{bin.job()}});
    }
    return bins;
  };
  doublings_ = std::min(saved.doublings(), kMostDoublings);
  whole_ = bins_of(saved.whole(), doublings_);
  recent_ = bins_of(saved.recent(), kRecentDoublings);
}

}  // namespace towline::core
