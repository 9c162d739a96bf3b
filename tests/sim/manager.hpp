// A batch system that lags, forgets and loses replies, and that starts the workers of its jobs.
//
// It holds the server to promise 5 and to each queue's limits: every job that lives is on the
// server's disk, none is submitted twice, and none that has a task is canceled without cause.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "core/fleet/batch/recognition.hpp"
#include "core/fleet/tuning.hpp"
#include "sim/worker_process.hpp"

namespace towline::sim {

// Five times as fast as the real one, since a worker costs a little for each second that it lives.
inline constexpr core::Tuning kTuning{
    .tick = 1s, .longest_delay = 6s, .lag = 12s, .call_timeout = 24s, .boot_timeout = 2min};

class Manager {
 public:
  using Reply = std::function<void(core::ProviderAnswer)>;

  struct Job {
    [[nodiscard]] core::Standing standing() const { return history.rbegin()->second; }
    [[nodiscard]] bool is_over() const { return standing() >= core::Standing::completed; }

    pb::Allocation allocation;
    std::string name;
    Duration idle_timeout{};
    std::multimap<Instant, core::Standing> history;
    std::vector<WorkerProcess*> workers;
    std::uint32_t run = 0;  // What was planned for an earlier one is void.
    bool has_started = false;
    bool is_ending = false;
  };

  Manager(Timeline& timeline, const Referee& referee,
          std::function<WorkerProcess&(pb::WorkerConfig)> add_worker);

  void serve(const core::ProviderCall& call, Reply reply);
  // Ends a running job, if there is one, as `standing`; `waiting` and `stuck` send it back to wait.
  void evict(core::Standing standing, bool with_warning);
  void check_for_leaks() const;

  [[nodiscard]] const std::map<int, Job>& jobs() const { return jobs_; }
  [[nodiscard]] std::size_t living() const;

  pb::WorkerConfig node;
  Duration longest_wait = 1s;
  Duration requeue_delay{};
  Duration lag{};         // With the time that a call takes, at most kTuning.lag.
  Duration memory = 60s;  // For jobs that are over.
  Instant down_until;
  Instant loses_replies_until;
  Instant ignores_cancels_until;
  Instant broken_until;  // Its nodes start no worker.
  bool omits_next = false;
  bool reuses_ids = false;  // Of the jobs that it has forgotten, for those of strangers.
  std::uint64_t calls = 0;

 private:
  core::ProviderAnswer launch(const core::ProviderCall& call);
  core::ProviderAnswer list(const core::ProviderCall& call);
  core::ProviderAnswer cancel(const core::ProviderCall& call);
  std::vector<core::BatchJob> show(const core::ProviderCall& call, Instant as_of);
  [[nodiscard]] bool has_forgotten(const Job& job, Instant as_of) const;
  void enqueue(int id);
  void start(int id);
  void watch(int id, Instant ends_at);
  void end(int id, core::Standing standing, bool with_warning);
  void later(int id, Duration delay, std::function<void()> event);

  Timeline& timeline_;
  const Referee& referee_;
  std::function<WorkerProcess&(pb::WorkerConfig)> add_worker_;
  std::map<int, Job> jobs_;
  bool has_omitted_ = false;
};

pb::Request add_queue(std::uint32_t backlog, std::uint32_t nodes, std::uint32_t cap,
                      Duration walltime, Duration idle_timeout);
pb::Request about_queue(std::uint32_t queue, pb::FleetRequest::Verb verb);

}  // namespace towline::sim
