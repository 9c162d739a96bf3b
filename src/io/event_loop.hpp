// Waits for descriptors, signals and other threads. It has no timers: state machines state their
// next deadline, and whoever owns the loop waits until then.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "base/histogram.hpp"
#include "base/time.hpp"
#include "io/fd.hpp"

namespace towline::io {

using Callback = std::function<void()>;

// Hands callbacks to a loop from any thread. It may outlive the loop, and then they never run.
class Mailbox {
 public:
  Mailbox();
  void post(Callback callback);

 private:
  friend class EventLoop;
  void deliver();

  Fd doorbell_;
  std::mutex mutex_;
  std::vector<Callback> letters_;
};

class EventLoop;

// Calls back for as long as a descriptor is ready. It must not outlive the descriptor or the loop,
// and may be destroyed from within its own callback.
class Watch {
 public:
  enum class For : std::uint8_t { nothing, reading, writing, both };

  Watch(EventLoop& loop, const Fd& fd, For interest, Callback on_ready);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  void want(For interest);
  // It is then looked at in every turn for reading, however many others are ready, and can be
  // called when it no longer is.
  void hurry();

 private:
  EventLoop& loop_;
  int fd_;
  std::uint64_t id_;
  For interest_ = For::nothing;
  bool is_hurried_ = false;
};

class EventLoop {
 public:
  EventLoop();
  // An error if the process has too few descriptors left to make one.
  static Result<> check_room();

  // Runs the callbacks of whatever is ready, waiting until `deadline` if nothing is.
  void wait(Deadline deadline);

  // Once. SIGHUP is left out if it is ignored, as under nohup.
  void on_signals(std::initializer_list<int> signals, std::function<void(int)> handle);

  // The longest that the thread has been away from waiting here.
  [[nodiscard]] Duration longest_step() const { return longest_step_; }
  [[nodiscard]] const Histogram& steps() const { return steps_; }
  // Readable when wait() would find something to do.
  [[nodiscard]] const Fd& descriptor() const { return epoll_; }
  [[nodiscard]] const std::shared_ptr<Mailbox>& mailbox() const { return mailbox_; }

 private:
  friend class Watch;

  bool run_ready(const Fd& epoll, int timeout_ms);

  Fd epoll_;
  Fd hurried_;  // Made on first use.
  std::uint64_t last_id_ = 0;
  std::map<std::uint64_t, std::shared_ptr<Callback>> callbacks_;
  std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();
  Watch mailbox_watch_;
  std::optional<Instant> woke_at_;
  Duration longest_step_{};
  Histogram steps_;
  Fd signals_;
  std::optional<Watch> signal_watch_;
};

}  // namespace towline::io
