// What a worker has to tell the server. A result is kept until the server has it on disk.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "base/ids.hpp"
#include "base/time.hpp"
#include "worker.pb.h"

namespace towline::core {

pb::Progress make_progress(const Attempt& attempt, WallTime started_at);

class Reporter {
 public:
  static constexpr Duration kLongestWait = 25ms;

  // An attempt's end replaces its start, if that has not been sent yet.
  void add(Instant since, pb::Progress progress);
  void add(Instant since, const pb::Successes& successes);
  // Neither its start nor its end will wait for other news.
  void expedite(const Attempt& attempt) { expedited_.insert(attempt); }
  [[nodiscard]] bool has_expedited_news() const { return has_expedited_news_; }
  void add_returned(Instant now, const std::vector<Attempt>& attempts);

  // News waits a little while the worker has plenty to do: one report then costs the server one
  // sync for many tasks.
  [[nodiscard]] Deadline due_at(bool has_backlog) const;
  pb::Report take_report(bool packs_successes);
  void on_recorded(std::uint64_t number);

  // Makes every result that may not have arrived news again.
  void rewind(Instant now);
  // For a registration, which says what is held and so implies what was returned.
  void forget_returned() { returned_.clear(); }

  [[nodiscard]] std::vector<Attempt> results_held() const;

 private:
  pb::Successes unsent_successes_;
  std::map<Attempt, pb::Progress> unsent_;  // All else.
  std::vector<Attempt> returned_;
  Deadline oldest_news_;
  std::set<Attempt> expedited_;
  bool has_expedited_news_ = false;
  std::map<std::uint64_t, pb::Report> unrecorded_;  // The results in each report, by its number.
  std::uint64_t last_number_ = 0;
};

}  // namespace towline::core
