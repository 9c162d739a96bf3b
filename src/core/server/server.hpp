// The server's decisions, as a state machine without I/O.
//
// Report a batch of events through the on_* functions, then call settle() once and carry out its
// effects. Call settle() again at next_deadline().
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "base/agenda.hpp"
#include "base/note.hpp"
#include "core/cards/terms.hpp"
#include "core/files/depot.hpp"
#include "core/fleet/fleet.hpp"
#include "core/model/lease.hpp"
#include "core/model/state.hpp"
#include "core/schedule/planner.hpp"
#include "core/server/commit_queue.hpp"
#include "core/server/roster.hpp"
#include "core/server/watchers.hpp"

namespace towline::core {

// Why a server will not go to sleep.
inline constexpr std::string_view kHasWork = "the server has work to do";

struct ServerOptions {
  pb::ServerInfo info;
  // For workers that set none, for the follower of a job's output, and for the rest of a submit.
  Duration reconnect_timeout = kDefaultReconnectTimeout;
  // With no job to do and no request for this long, the server goes to sleep.
  std::optional<Duration> sleep_after;
  bool is_salvaged = false;              // The state comes from a damaged journal.
  std::optional<Duration> idle_timeout;  // For workers that set none.
  FleetOptions fleet;
  std::uint64_t chunk_bytes = limits::kChunkBytes;  // Of files.
  Duration lease_wait = kDefaultLeaseWait;
};

enum class Shutdown : std::uint8_t {
  suspend,  // Workers run on, for the next server in this directory.
  restart,  // Likewise, and this process is to become that server.
  sleep,    // Workers leave, but the next server resumes the run.
  stop,     // Workers leave, and the run ends.
};

// A request about files, which is not the state machine's to answer.
struct Chore {
  Asker asker;
  pb::Request request;
};

struct ServerEffects {
  std::vector<Outgoing> send;
  std::vector<Chore> chores;           // Answer each with on_chore_done().
  std::vector<ProviderCall> calls;     // Answer each with on_provider_answer().
  std::vector<CloudCall> cloud_calls;  // Answer each with on_cloud_answer().
  std::vector<disk::Job> disk;         // Answer each with on_disk_done().
  // To append to the journal and sync. Answer with on_written() or on_write_failed().
  std::optional<std::string> write;
  std::vector<Note> notes;
  std::optional<Shutdown> exit;  // Given once, after which the server is done.
};

class Server : FleetOwner {
 public:
  // `state` is what the journal held, or empty for a fresh run.
  Server(Now now, State state, ServerOptions options);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  void on_request(Now now, PeerId peer, pb::Request request);
  // From a client whose key is only for leases.
  void on_limited_request(Now now, PeerId peer, pb::Request request);
  void on_message(Now now, PeerId peer, pb::FromWorker message);
  void on_reachable(PeerId peer, bool is_reachable);
  void on_lane_rebuilt() { ++lane_recoveries_; }
  void on_peer_gone(Now now, PeerId peer);
  // For proof from outside that the worker and all its tasks are dead.
  void on_worker_dead(Now now, WorkerId worker);
  void on_written(Now now);
  void on_write_failed(Now now, const std::string& reason);
  void on_chore_done(Asker asker, Result<pb::Reply> reply);
  void on_disk_done(Now now, std::uint64_t number, disk::Answer answer);
  void on_provider_answer(Now now, const ProviderCall& call, const ProviderAnswer& answer);
  void on_cloud_answer(Now now, const CloudCall& call, const CloudAnswer& answer);
  void shut_down(Now now, Shutdown how);

  ServerEffects settle(Now now);
  [[nodiscard]] Deadline next_deadline() const;

  Result<pb::Reply> why(Now now, const pb::Request::Why& question);
  // Both without lanes, which the link knows.
  Result<pb::Reply> survey(Now now, const pb::Survey& request);
  [[nodiscard]] pb::Census census() const;

  [[nodiscard]] const State& state() const { return state_; }
  [[nodiscard]] const Planner& planner() const { return planner_; }
  [[nodiscard]] std::vector<WorkerId> unreachable_workers() const;
  [[nodiscard]] const Roster& roster() const { return roster_; }
  [[nodiscard]] std::optional<PeerId> peer_of(WorkerId worker) const;
  // Whether this is a background server that should start a worker on its own machine.
  [[nodiscard]] bool wants_own_worker() const;

 private:
  struct Ending {
    Shutdown how{};
    Instant give_up_at;
    std::vector<Asker> askers;
    bool is_recorded = false;
    bool announced = false;

    [[nodiscard]] bool dismisses_workers() const { return how >= Shutdown::sleep; }
  };

  struct Muster {
    std::vector<WorkerId> workers;  // In the order of its nodes.
    std::set<WorkerId> awaited;
    pb::ToWorker assignment;
  };

  // Who waits for a lease.
  struct Claimant {
    Asker asker;
    std::uint32_t instance = 0;
    std::optional<std::string> told;  // Why it waits.
  };

  // server.cpp: facts, time and the end.
  void record(Now now, pb::Fact fact) override;
  void apply(Now now, pb::Fact fact);
  void on_job_settled(JobId job);
  void on_deadlines(Now now);
  void await_follower(Instant now, JobId job);
  [[nodiscard]] Deadline bedtime() const;
  std::optional<Shutdown> try_to_end(Now now);
  [[nodiscard]] Queries queries(Instant now) const {
    return {now, state_, roster_, planner_, depot_, commits_.trouble()};
  }
  void note(Level level, std::string text) override { notes_.push_back({level, std::move(text)}); }

  // requests.cpp: clients.
  void serve(Now now, Asker asker, pb::Request request);
  void on_shutdown(Now now, Asker asker, pb::Request::Shutdown::How how);
  void on_cancel(Now now, Asker asker, const pb::Request::Cancel& request);
  void on_watch(Asker asker, const pb::Request::Watch& watch);
  void on_receipts(const pb::Receipts& receipts);
  std::uint64_t cancel(Now now, JobId id, const std::string& reason);
  std::uint64_t close(Now now, JobId id);
  std::uint64_t forget(Now now, JobId id);
  std::uint64_t stop_worker(Now now, WorkerId id, bool is_idle = false);

  // steering.cpp: holds, edits, retries, signals and drains.
  Result<pb::Reply> steer(Now now, const pb::Request::Steer& order);
  Result<> edit(Now now, const Job& job, const pb::Edit& edit);
  Result<pb::Reply> retry(Now now, const Job& job, std::uint32_t rounds);
  Result<pb::Reply> cancel_tasks(Now now, const Job& job, const pb::Selector& tasks);
  Result<pb::Reply> signal(const Job& job, const pb::Request::Steer& order);
  void recall(WorkerId worker, JobId job);
  std::uint64_t drain_worker(Now now, WorkerId id);

  // benches.cpp: workers that are benched, and tasks that rest.
  void pass_verdicts(Now now);
  void watch_bench(Now now, const Stint& worker);
  std::uint64_t unbench(Now now, WorkerId id, std::string_view why);
  void settle_steering(Now now);

  // submits.cpp: new tasks.
  void on_stage(Now now, Asker asker, pb::Part part);
  void on_submit(Now now, Asker asker, pb::JobSpec spec);
  Result<> add_to_open_job(Now now, pb::JobSpec spec);
  void on_accepted(Now now, CommitQueue::Submission submission);
  void confirm_submission(Instant now, Asker asker, const Job& job);
  void abandon(Now now, Token draft);

  // workers.cpp: workers.
  void on_register(Now now, PeerId peer, const pb::FromWorker::Register& request);
  Result<WorkerId> admit(Now now, const pb::FromWorker::Register& request);
  void reconcile(Now now, const WorkerRecord& worker, const pb::FromWorker::Register& request);
  void recover_lost_facts(Now now, WorkerId worker, const Attempt& held);
  void on_report(Now now, WorkerId worker, pb::Report report);
  void on_output(WorkerId worker, pb::Output output);
  void on_notice(Now now, WorkerId worker, pb::Notice notice);
  void publish(Now now, pb::Fact fact);
  void on_leave(Now now, PeerId peer, pb::FromWorker::Leave leave);
  void remove_worker(Now now, WorkerId worker, pb::Departure reason, bool is_reclaimed = false);
  void dismiss_if_due(WorkerId worker);
  void tell(WorkerId worker, pb::ToWorker message, IfStuck if_stuck = IfStuck::wait);

  // musters.cpp: the agents of multi-node tasks.
  void muster(Now now, const Placement& placement, const pb::TaskSpec& spec, pb::ToWorker message);
  void on_hosting(WorkerId worker, const pb::FromWorker::Hosting& hosting);
  void review_musters(Now now);
  void evict(WorkerId worker, const Attempt& attempt);
  [[nodiscard]] bool has_failed_with_a_node(WorkerId worker, const pb::Progress& progress) const;
  void on_vacated(Now now, WorkerId worker, const Attempt& attempt);
  void reconcile_guest(Now now, const WorkerRecord& worker,
                       const pb::FromWorker::Register& request);

  // dispatch.cpp: carrying out the planner's decisions.
  void review_seat(WorkerId worker);
  void watch_idleness(Instant now, WorkerId worker);
  [[nodiscard]] bool may_dispatch() const override;
  void dispatch(Now now);
  std::size_t assign(Now now, Placement placement);

  // transfers.cpp: files, for workers without a shared disk.
  void on_files(WorkerId worker, pb::FilesFromWorker message);
  void on_tally(Now now, WorkerId worker, const pb::FileTally& tally);
  std::vector<disk::Job> settle_transfers(Instant now);

  // leases.cpp: leases and cordons.
  void on_lease_request(Now now, Asker asker, const pb::LeaseRequest& request);
  Result<pb::LeaseReply> list_or_release(Now now, const pb::LeaseRequest& request);
  Result<pb::LeaseReply> cordon(Now now, const pb::LeaseRequest& request);
  void acquire(Now now, Asker asker, const pb::LeaseRequest& request);
  void open_lease(Now now, const Job& job);
  void settle_leases(Now now);
  void end_wait(Now now, const Job& job);
  bool answer_claimant(Now now, const Job& job, Claimant& claimant, bool may_explain);
  void on_claimant_reachable(PeerId peer, bool is_reachable);
  void forget_claimants(Instant now, PeerId peer);
  void order_drain(const Drain& drain);

  // surveys.cpp: dashboards.
  void count_soft_state(pb::Census& census) const;
  void add_soft_state(Instant now, pb::Panorama::Worker& row) const;
  void on_overview(Now now, WorkerId worker, pb::Overview overview);
  void record_tenures(Now now, const WorkerRecord& worker, const pb::CardStates& states);

  // provisioning.cpp: the fleet.
  void on_fleet_request(Now now, Asker asker, const pb::FleetRequest& request);
  void send_when_durable(Outgoing message) override;
  void drain(WorkerId worker) override;
  void dismiss(Now now, WorkerId worker) override;
  void give_up(Now now, WorkerId worker, bool is_reclaimed) override;
  [[nodiscard]] bool is_in_contact(WorkerId worker) const override;

  State state_;
  ServerOptions options_;
  CommitQueue commits_;
  Roster roster_;
  Watchers watchers_;
  Planner planner_{state_};
  Depot depot_{state_, options_.chunk_bytes};
  Fleet fleet_;
  Agenda<WorkerId> idle_;     // Workers without tasks, and when to stop them.
  Agenda<Token> drafts_;      // When to give up waiting for the rest of a submit.
  Agenda<JobId> unfollowed_;  // Jobs whose output has nowhere to go, and when to give them up.
  Agenda<WorkerId> bench_ends_;
  Deadline wake_at_;  // For tasks that rest.
  std::map<Attempt, Muster> musters_;
  std::set<JobId> leases_;  // That wait or hold.
  Agenda<JobId> lease_waits_;
  std::map<Token, Claimant> claimants_;
  Instant explain_leases_at_;
  WallTime resumed_from_;  // The end of the journal that it found.
  Instant started_at_;
  std::deque<Token> left_unregistered_;
  Deadline dispatch_from_;
  bool has_met_a_worker_ = false;
  Instant last_busy_;
  std::uint64_t lane_recoveries_ = 0;
  std::optional<Ending> ending_;
  std::vector<Note> notes_;
  std::vector<Chore> chores_;
};

}  // namespace towline::core
