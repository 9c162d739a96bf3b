// A server, and the disk that outlives it.
#pragma once

#include <string>

#include "core/server/server.hpp"
#include "sim/cloud.hpp"
#include "sim/manager.hpp"
#include "sim/network.hpp"
#include "sim/referee.hpp"

namespace towline::sim {

class Disk {
 public:
  Disk(Timeline& timeline, Referee& referee);

  void write(std::string bytes);
  // False, with the write undone, if the disk is full.
  bool sync();
  // Any part of the write in progress may have reached the disk.
  void crash();
  void compact();

  [[nodiscard]] const std::string& synced() const { return synced_; }
  [[nodiscard]] const std::string& unsynced() const { return unsynced_; }

  Duration latency = 1ms;
  Instant full_until;
  Instant hung_until;
  bool keeps_unsynced_writes = true;
  std::function<void()> on_next_write;

 private:
  void keep(std::string_view bytes);

  Timeline& timeline_;
  Referee& referee_;
  std::string synced_;
  std::string unsynced_;
};

class ServerProcess : public Process {
 public:
  struct Providers {
    std::function<void(const core::ProviderCall&, Manager::Reply)> batch;
    std::function<void(const core::CloudCall&, Cloud::Reply)> cloud;
  };

  ServerProcess(Network& network, Disk& disk, Referee& referee, Providers providers);

  // As a client that does not wait for the answer.
  void ask(const pb::Request& request);
  void shut_down(core::Shutdown how);
  void hear_of_death(WorkerId worker);
  [[nodiscard]] const core::State& state() const { return server_.state(); }
  // The kinds of reason, in order. Throws if a task that waits has none.
  std::vector<std::string> why(JobId job, std::optional<TaskId> task = {});

 private:
  void ask_why();
  void step() override;
  [[nodiscard]] Deadline next_deadline() const override { return server_.next_deadline(); }
  void on_death(bool silently) override;

  Disk& disk_;
  Referee& referee_;
  Providers providers_;
  core::Server server_;
  std::uint32_t steps_ = 0;
};

}  // namespace towline::sim
