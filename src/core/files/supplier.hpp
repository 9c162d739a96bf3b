// The server's side of inputs: it answers each request by itself, so a restart loses nothing.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/files/server_dock.hpp"

namespace towline::core {

class Supplier {
 public:
  explicit Supplier(ServerDock& dock) : dock_(dock) {}

  void on_request(WorkerId worker, const pb::FilesFromWorker& request);
  // It has started, or will not.
  void forget(const Attempt& attempt) { orders_.erase(attempt); }

  // Of the first attempt from `first` to `last` that waits for its inputs.
  [[nodiscard]] std::optional<std::string> why_waiting(TaskKey first, TaskKey last) const;

 private:
  struct Order {
    WorkerId worker{};
    std::vector<Root> roots;
  };

  [[nodiscard]] std::expected<disk::Work, pb::FileTrouble> work_for(
      WorkerId worker, const pb::FilesFromWorker& request);

  ServerDock& dock_;
  std::map<Attempt, Order> orders_;
};

}  // namespace towline::core
