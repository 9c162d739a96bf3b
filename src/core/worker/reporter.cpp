#include "core/worker/reporter.hpp"

#include "core/model/successes.hpp"

namespace towline::core {

void Reporter::add(Instant since, pb::Progress progress) {
  const Attempt attempt = attempt_from(progress.attempt());
  has_expedited_news_ |= expedited_.contains(attempt);
  if (progress.has_outcome()) expedited_.erase(attempt);
  unsent_[attempt] = std::move(progress);
  oldest_news_ = earliest({oldest_news_, since});
}

void Reporter::add_returned(Instant now, const std::vector<Attempt>& attempts) {
  for (const Attempt& attempt : attempts) {
    unsent_.erase(attempt);  // A start that found no room.
    expedited_.erase(attempt);
  }
  returned_.insert(returned_.end(), attempts.begin(), attempts.end());
  if (!attempts.empty()) oldest_news_ = oldest_news_.value_or(now);
}

Deadline Reporter::due_at(bool has_backlog) const {
  const bool may_wait = has_backlog && !has_expedited_news_;
  return oldest_news_ && may_wait ? *oldest_news_ + kLongestWait : oldest_news_;
}

pb::Report Reporter::take_report(bool packs_successes) {
  pb::Report report;
  report.set_number(++last_number_);
  for (auto& [attempt, progress] : std::exchange(unsent_, {})) {
    if (packs_successes && is_plain_success(progress)) {
      append(*report.mutable_successes(), progress);
    } else {
      *report.add_progress() = progress;
    }
    if (progress.has_outcome()) unrecorded_.emplace(last_number_, std::move(progress));
  }
  for (const Attempt& attempt : std::exchange(returned_, {})) {
    write_to(*report.add_returned(), attempt);
  }
  oldest_news_.reset();
  has_expedited_news_ = false;
  return report;
}

void Reporter::on_recorded(std::uint64_t number) {
  unrecorded_.erase(unrecorded_.begin(), unrecorded_.upper_bound(number));
}

void Reporter::rewind(Instant now) {
  for (auto& [number, progress] : std::exchange(unrecorded_, {})) add(now, std::move(progress));
}

std::vector<Attempt> Reporter::results_held() const {
  std::vector<Attempt> attempts;
  for (const auto& [attempt, progress] : unsent_) {
    if (progress.has_outcome()) attempts.push_back(attempt);
  }
  for (const auto& [number, progress] : unrecorded_) {
    attempts.push_back(attempt_from(progress.attempt()));
  }
  return attempts;
}

}  // namespace towline::core
