#include "core/worker/reporter.hpp"

#include "core/model/messages.hpp"
#include "core/model/successes.hpp"

namespace towline::core {

pb::Progress make_progress(const Attempt& attempt, WallTime started_at) {
  pb::Progress progress;
  write_to(*progress.mutable_attempt(), attempt);
  progress.set_started_at(to_unix_ns(started_at));
  return progress;
}

void Reporter::add(Instant since, pb::Progress progress) {
  const Attempt attempt = attempt_from(progress.attempt());
  has_expedited_news_ |= expedited_.contains(attempt);
  if (progress.has_outcome()) expedited_.erase(attempt);
  if (is_plain_success(progress)) {
    unsent_.erase(attempt);
    append(unsent_successes_, progress);
  } else {
    unsent_[attempt] = std::move(progress);
  }
  oldest_news_ = earliest({oldest_news_, since});
}

void Reporter::add(Instant since, const pb::Successes& successes) {
  for_each_success(successes, [&](const pb::Progress& each) {
    unsent_.erase(attempt_from(each.attempt()));
    oldest_news_ = earliest({oldest_news_, since});
  });
  unsent_successes_.MergeFrom(successes);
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
  pb::Report results;
  report.set_number(++last_number_);
  if (count_of(unsent_successes_) > 0) {
    results.mutable_successes()->Swap(&unsent_successes_);
    if (packs_successes) {
      *report.mutable_successes() = results.successes();
    } else {
      for_each_progress(results, [&](const pb::Progress& each) { *report.add_progress() = each; });
    }
  }
  for (auto& [attempt, progress] : std::exchange(unsent_, {})) {
    if (progress.has_outcome()) *results.add_progress() = progress;
    *report.add_progress() = std::move(progress);
  }
  if (results.has_successes() || !results.progress().empty()) {
    unrecorded_.emplace(last_number_, std::move(results));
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
  for (const auto& [number, results] : std::exchange(unrecorded_, {})) {
    for_each_progress(results, [&](const pb::Progress& each) { add(now, each); });
  }
}

std::vector<Attempt> Reporter::results_held() const {
  std::vector<Attempt> attempts;
  const auto note = [&](const pb::Progress& each) {
    if (each.has_outcome()) attempts.push_back(attempt_from(each.attempt()));
  };
  for_each_success(unsent_successes_, note);
  for (const auto& [attempt, progress] : unsent_) note(progress);
  for (const auto& [number, results] : unrecorded_) for_each_progress(results, note);
  return attempts;
}

}  // namespace towline::core
