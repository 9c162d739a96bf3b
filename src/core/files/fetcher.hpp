// Gets an attempt its inputs: lists them, waits for the cache, and copies them into its folder.
//
// Each attempt has them listed anew, so that it sees the files as they are when it starts.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "base/agenda.hpp"
#include "core/files/input_cache.hpp"

namespace towline::core {

class Fetcher {
 public:
  // With trouble, the attempt cannot start.
  struct Arrival {
    Attempt attempt;
    Workspace workspace;
    std::optional<pb::FileTrouble> trouble;
  };

  Fetcher(WorkerDock& dock, InputCache& cache) : dock_(dock), cache_(cache) {}

  void fetch(const Attempt& attempt, Workspace workspace);
  void abandon(const Attempt& attempt);
  // False if it is not the answer to a listing.
  bool on_answer(Instant now, pb::FilesToWorker& answer);
  void on_new_link();

  // With `will_free_room`, other attempts have files on this disk that will go.
  std::vector<Arrival> settle(Instant now, bool will_free_room);
  void ask();
  [[nodiscard]] Deadline next_deadline() const { return earliest({retries_.next(), full_until_}); }

 private:
  struct Fetch {
    Workspace workspace;
    bool is_furnishing = false;
    int changes = 0;
  };

  void furnish(const Attempt& attempt, Fetch& fetch);
  void on_trouble(Instant now, const Attempt& attempt, pb::FileTrouble trouble);
  bool may_find_room(Instant now);
  void finish(const Attempt& attempt, std::optional<pb::FileTrouble> trouble);

  WorkerDock& dock_;
  InputCache& cache_;
  std::map<Attempt, Fetch> fetches_;
  std::set<Attempt> to_list_;
  std::map<std::uint64_t, Attempt> listings_;  // By the number of their request.
  Agenda<Attempt> retries_;
  Deadline full_until_;
  bool will_free_room_ = false;
  std::vector<Arrival> arrivals_;
};

}  // namespace towline::core
