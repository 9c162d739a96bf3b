// Group commit: facts go to disk in batches, one batch at a time, and a message leaves only when
// every fact recorded before it is on disk. Messages keep their order.
//
// Most facts are applied at once, and are written however long that takes. A proposed one is
// applied only once it is written, so that a full disk can refuse a submission without a trace.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/time.hpp"
#include "core/server/outgoing.hpp"
#include "journal.pb.h"

namespace towline::core {

class CommitQueue {
 public:
  struct Submission {
    pb::Fact fact;
    std::vector<Asker> askers;                 // Several if the client asked again over a new link.
    std::optional<std::string> cancel_reason;  // It is to be canceled as soon as it exists.
  };

  void record(const pb::Fact& fact);
  void propose(Submission submission);
  [[nodiscard]] Submission* find_proposed(std::uint64_t token);
  // The highest job id that has been proposed and not yet decided, or 0.
  [[nodiscard]] std::uint32_t last_proposed_job() const;

  void send_when_durable(Outgoing message);
  void send_now(Outgoing message) { released_.push_back(std::move(message)); }
  std::vector<Outgoing> take_released() { return std::exchange(released_, {}); }

  // The bytes to append and sync, if it is time for a write. Answer with one of the next two.
  std::optional<std::string> start_write(Instant now);
  // Gives the submissions that are now on disk.
  std::vector<Submission> on_written();
  // Nothing of the batch may be left in the file. Refuses the submissions in it.
  void on_write_failed(Instant now, const std::string& reason);

  // True, once, when a write has taken so long that it counts as trouble. A hung mount gives no
  // error.
  bool notice_stall(Instant now);

  [[nodiscard]] bool is_settled() const { return !writing_ && open_.empty(); }
  // Why facts are waiting for the disk, if it has refused them or hangs.
  [[nodiscard]] const std::optional<std::string>& trouble() const { return trouble_; }
  // What went wrong with the last write, even if it held nothing but a submission.
  [[nodiscard]] const std::string& last_complaint() const { return last_complaint_; }
  [[nodiscard]] Deadline next_deadline() const { return writing_ ? stalls_at_ : retry_at_; }

 private:
  struct Batch {
    std::string records;
    std::vector<Submission> submissions;
    std::vector<Outgoing> held;

    [[nodiscard]] bool empty() const { return records.empty() && submissions.empty(); }
  };

  void declare_trouble(const std::string& reason, std::vector<Outgoing> oldest_held);
  void explain_delay(const Submission& submission);

  std::optional<Batch> writing_;
  Batch open_;
  std::vector<Outgoing> released_;
  std::optional<std::string> trouble_;
  std::string last_complaint_;
  Deadline retry_at_;
  Deadline stalls_at_;
};

}  // namespace towline::core
