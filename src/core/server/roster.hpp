// The server's contact with each worker that has not left. This is soft state: after a restart,
// every such worker starts out of contact, with a whole lease to come back.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "base/agenda.hpp"
#include "core/model/state.hpp"
#include "core/server/outgoing.hpp"

namespace towline::core {

class Roster {
 public:
  // Which of a job's specs: of what submit, after how many edits, and with how much more memory.
  using Edition = std::tuple<std::uint32_t, std::size_t, std::uint32_t>;

  // Of its machine, by its last overview.
  struct Strain {
    float cpu_percent = 0;
    float memory_percent = 0;
  };

  struct Contact {
    std::optional<PeerId> peer;
    bool interrupted = false;  // Its link waits for a new connection.
    bool was_heard = false;    // By this server.
    bool is_draining = false;
    std::uint64_t epoch = 0;
    std::map<JobId, Edition> last_specs;
    std::optional<Strain> strain;

    [[nodiscard]] bool is_reachable() const { return peer && !interrupted; }
  };

  // Adds the worker if it is new.
  void renew(Instant now, const WorkerRecord& worker);
  void attach(WorkerId worker, PeerId peer, std::uint64_t epoch);
  void detach(PeerId peer);
  void remove(WorkerId worker);

  [[nodiscard]] std::optional<WorkerId> worker_at(PeerId peer) const;
  [[nodiscard]] std::map<WorkerId, Contact>& contacts() { return contacts_; }
  [[nodiscard]] const std::map<WorkerId, Contact>& contacts() const { return contacts_; }

  // Whether the spec must go with that task. It is then taken to have been sent.
  bool needs_spec(WorkerId worker, const Job& job, Place place);
  // The message that it was to go with has been dropped.
  void resend_spec(WorkerId worker, JobId job);
  // Gives the workers that keep a spec of the job's.
  std::vector<WorkerId> forget_specs(JobId job);

  // A worker whose tasks must be dead by now.
  std::optional<WorkerId> take_expired(Instant now) { return leases_.take_due(now); }
  [[nodiscard]] Deadline next_deadline() const { return leases_.next(); }

 private:
  std::map<WorkerId, Contact> contacts_;
  std::map<PeerId, WorkerId> workers_by_peer_;
  std::map<JobId, std::set<WorkerId>> given_specs_;
  Agenda<WorkerId> leases_;
};

}  // namespace towline::core
