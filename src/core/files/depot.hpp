// The server's end of all transfers. None of this is in the journal.
#pragma once

#include "core/files/receiver.hpp"
#include "core/files/supplier.hpp"

namespace towline::core {

class Depot {
 public:
  Depot(const State& state, std::uint64_t chunk_bytes);
  Depot(const Depot&) = delete;
  Depot& operator=(const Depot&) = delete;

  void on_message(WorkerId worker, pb::FilesFromWorker message);
  // For an attempt that was out on a worker, once the state has changed.
  void on_changed(const Attempt& attempt);
  void on_disk_done(Instant now, std::uint64_t number, disk::Answer answer) {
    dock_.disk.on_done(now, number, std::move(answer));
  }

  struct Effects {
    std::vector<std::pair<WorkerId, pb::FilesToWorker>> send;
    std::vector<disk::Job> disk;
  };
  Effects settle(Instant now, std::size_t workers);
  [[nodiscard]] Deadline next_deadline() const { return receiver_.next_deadline(); }

  [[nodiscard]] bool is_busy() const { return dock_.disk.is_busy(); }
  // Whether a new attempt, if it started now, could see its outputs replaced by an older one's.
  [[nodiscard]] bool holds_up_dispatch() const { return receiver_.overdue().has_value(); }
  [[nodiscard]] std::optional<std::string> why_waiting(const Job& job) const;
  [[nodiscard]] std::optional<std::string> why_waiting(TaskKey task) const;

 private:
  ServerDock dock_;
  Supplier supplier_{dock_};
  Receiver receiver_{dock_};
};

}  // namespace towline::core
