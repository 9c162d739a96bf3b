// The client library for Python's threads: it waits without the GIL, and answers Ctrl-C.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "app/client/client.hpp"
#include "bridge.hpp"
#include "gil.hpp"

namespace towline::python {

class Connection {
 public:
  Connection(const nb::bytes& server_dir, bool may_start_server);

  // Runs `action` on the client, for one thread at a time, and gives its value or raises its error.
  template <class Action>
  auto ask(const Action& action) {
    const WithoutGil release;
    const Turn turn{*this};
    return value_of(action(client_.value()));
  }

  // From any thread: what is being asked fails, and all that is asked later.
  void abandon() { is_abandoned_ = true; }
  void be_patient() { client_.value().be_patient(); }
  [[nodiscard]] bool has_background_server() const;

 private:
  // A signal's handler runs in the middle of a request, and would wait for its end for ever.
  class Turn {
   public:
    explicit Turn(Connection& connection);
    Turn(const Turn&) = delete;
    Turn& operator=(const Turn&) = delete;
    ~Turn() { is_taken_ = false; }

   private:
    std::scoped_lock<std::recursive_mutex> lock_;
    bool& is_taken_;
  };

  Result<> check_interruptions();

  host::ServerDir dir_;
  std::recursive_mutex mutex_;
  bool is_asking_ = false;
  io::EventLoop loop_;
  std::optional<app::Client> client_;
  std::atomic<bool> is_abandoned_ = false;
  Instant look_for_signals_at_;
};

// Takes the output of a job's calls until it has ended.
void follow_calls(Connection& connection, std::uint32_t job, const nb::callable& on_news);

}  // namespace towline::python
