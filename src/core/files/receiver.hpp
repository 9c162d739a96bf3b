// The server's side of outputs: it pulls them into parts beside their destinations, verifies and
// syncs those, and renames them. Only then does the worker report the result.
//
// The parts are all that a restart leaves, and their sizes say where to go on. Each attempt has one
// piece of disk work under way at most.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "base/agenda.hpp"
#include "core/files/server_dock.hpp"

namespace towline::core {

class Receiver {
 public:
  explicit Receiver(ServerDock& dock) : dock_(dock) {}

  // An earlier server may have left parts of this attempt.
  void expect(WorkerId worker, const Attempt& attempt);
  void on_offer(WorkerId worker, pb::FilesFromWorker& offer);
  void on_chunk(WorkerId worker, const pb::FilesFromWorker& message);
  // It may now have a result, or be sure to have none.
  void on_changed(const Attempt& attempt);
  void settle(Instant now);
  [[nodiscard]] Deadline next_deadline() const { return retries_.next(); }

  // A task whose lost attempt's outputs are still being renamed. A rename cannot be called back,
  // so the task must not run again before it is done.
  [[nodiscard]] std::optional<TaskKey> overdue() const;
  // Of the first attempt from `first` to `last` that waits so.
  [[nodiscard]] std::optional<std::string> why_stuck(TaskKey first, TaskKey last) const;
  [[nodiscard]] std::optional<std::string> why_waiting(TaskKey first, TaskKey last) const;

 private:
  enum class Stage : std::uint8_t { idle, opening, receiving, verifying, placing, answered };

  struct Intake {
    WorkerId worker{};
    std::vector<Root> roots;
    std::uint64_t offer = 0;
    disk::Files files;
    disk::Paths parts;
    Stage stage = Stage::idle;
    bool is_busy = false;
    bool is_renaming = false;
    bool is_over = false;
    bool may_have_parts = true;
    bool must_drop_parts = false;
    std::uint64_t asked = 0;  // These three are offsets in `files`.
    std::uint64_t received = 0;
    std::uint64_t written = 0;
    std::string unwritten;  // Up to `received`.
    int mismatches = 0;
    std::optional<pb::FileTrouble> refusal;
  };

  using Step = std::function<void(Intake&, disk::Yield)>;

  void advance(const Attempt& attempt);
  void write(const Attempt& attempt, Intake& intake);
  void run(const Attempt& attempt, disk::Work work, Step next);
  void on_trouble(Instant now, const Attempt& attempt, const pb::FileTrouble& trouble);
  void enter(const Attempt& attempt, Stage stage);
  void answer(const Attempt& attempt, const Intake& intake);
  void pull(WorkerId worker);
  [[nodiscard]] std::string mark_of(const Attempt& attempt) const;

  ServerDock& dock_;
  std::map<Attempt, Intake> intakes_;
  std::map<WorkerId, std::set<Attempt>> receiving_;
  std::set<WorkerId> may_pull_;
  std::set<Attempt> under_way_;
  std::map<Attempt, std::string> stuck_;  // Why the disk refuses them for now.
  std::set<Attempt> overdue_;
  Agenda<Attempt> retries_;
};

}  // namespace towline::core
