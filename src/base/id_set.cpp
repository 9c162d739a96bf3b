#include "base/id_set.hpp"

#include <algorithm>

#include "base/check.hpp"
#include "base/limits.hpp"
#include "base/text.hpp"

namespace towline {
namespace {

Result<IdRange> parse_range(std::string_view text) {
  const auto span_and_step = split(text, ':');
  const auto ends = split(span_and_step.front(), '-');
  const bool has_step = span_and_step.size() > 1;
  const auto first = parse_uint(ends.front());
  const auto last = parse_uint(ends.back());
  const auto step = has_step ? parse_uint(span_and_step.back()) : 1U;
  if (!first || !last || !step || ends.size() > 2 || span_and_step.size() > ends.size()) {
    return fail("'{}' is not an id or a range; write it like 7, 1-100 or 0-20:5, with ids up to {}",
                text, UINT32_MAX);
  }
  if (*last < *first) return fail("the range '{}' ends before it starts", text);
  if (has_step && (*step == 0 || *step > *last - *first)) {
    return fail("the step in '{}' must be above 0 and no longer than the range", text);
  }
  return IdRange{*first, *last, *step};
}

}  // namespace

Result<IdSet> IdSet::parse(std::string_view text) {
  std::vector<IdRange> ranges;
  for (const std::string_view part : split(text, ',')) {
    ranges.push_back(TRY(parse_range(trim(part))));
  }
  return of(std::move(ranges));
}

Result<IdSet> IdSet::of(std::vector<IdRange> ranges) {
  for (IdRange& range : ranges) {
    if (range.step == 0 || range.last < range.first) return fail("a range of ids is malformed");
    range.last -= (range.last - range.first) % range.step;
  }
  std::ranges::sort(ranges, {}, &IdRange::first);

  IdSet set;
  std::uint64_t interleaved = 0;
  for (auto begin = ranges.begin(); begin != ranges.end();) {
    auto end = std::next(begin);
    for (std::uint32_t reach = begin->last; end != ranges.end() && end->first <= reach; ++end) {
      if (std::prev(end)->step == 1) return fail("the id {} is given twice", end->first);
      reach = std::max(reach, end->last);
    }
    if (end == std::next(begin)) {
      set.append_range(*begin);
    } else {
      std::for_each(begin, end, [&](const IdRange& range) { interleaved += range.size(); });
      if (interleaved > limits::kInterleavedIds) {
        return fail("ranges that interleave may hold at most {} ids", limits::kInterleavedIds);
      }
      TRY(set.append_interleaved({begin, end}));
    }
    begin = end;
  }
  return set;
}

Result<> IdSet::append_interleaved(std::span<const IdRange> ranges) {
  std::vector<std::uint32_t> ids;
  for (const IdRange& range : ranges) {
    for (std::uint64_t id = range.first; id <= range.last; id += range.step) {
      ids.push_back(static_cast<std::uint32_t>(id));
    }
  }
  std::ranges::sort(ids);
  if (const auto twice = std::ranges::adjacent_find(ids); twice != ids.end()) {
    return fail("the id {} is given twice", *twice);
  }
  for (const std::uint32_t id : ids) append(id);
  return {};
}

void IdSet::append(std::uint32_t id) {
  if (!empty() && ranges_.back().step == 1 && id - 1 == ranges_.back().last) {
    ranges_.back().last = id;
    ++size_;
  } else {
    append_range({id, id, 1});
  }
}

void IdSet::append_range(IdRange range) {
  TOWLINE_CHECK(empty() || range.first > ranges_.back().last);
  if (range.first == range.last) range.step = 1;
  ranges_.push_back(range);
  positions_.push_back(size_);
  size_ += range.size();
}

std::uint32_t IdSet::search_at(std::uint64_t position) const {
  TOWLINE_CHECK(position < size_);
  const auto start = std::prev(std::ranges::upper_bound(positions_, position));
  const IdRange& range = ranges_[static_cast<std::size_t>(start - positions_.begin())];
  return range.first + (static_cast<std::uint32_t>(position - *start) * range.step);
}

std::uint64_t IdSet::count_below(std::uint64_t id) const {
  const auto range =
      std::ranges::partition_point(ranges_, [&](const IdRange& each) { return each.last < id; });
  if (range == ranges_.end()) return size_;
  const std::uint64_t before = positions_[static_cast<std::size_t>(range - ranges_.begin())];
  return id <= range->first ? before : before + ((id - range->first - 1) / range->step) + 1;
}

std::uint64_t IdSet::search_for(std::uint32_t id) const {
  const std::uint64_t position = count_below(id);
  return position < size_ && at(position) == id ? position : size_;
}

std::optional<std::uint32_t> IdSet::first_from(std::uint64_t id) const {
  const std::uint64_t position = count_below(id);
  if (position == size_) return std::nullopt;
  return at(position);
}

IdSet IdSet::below(std::uint64_t bound) const {
  IdSet kept;
  const std::uint64_t count = count_below(bound);
  for (IdRange range : ranges_) {
    if (kept.size() == count) break;
    range.last = std::min(range.last, at(count - 1));
    kept.append_range(range);
  }
  return kept;
}

std::string IdSet::to_string() const {
  std::string text;
  for (const IdRange& range : ranges_) {
    text += fmt::format("{}{}", text.empty() ? "" : ",", range.first);
    if (range.last != range.first) text += fmt::format("-{}", range.last);
    if (range.step != 1) text += fmt::format(":{}", range.step);
  }
  return text;
}

}  // namespace towline
