// Lets any number of threads share one transport, and keeps it going while none of them calls.
//
// Whoever waits for something runs the loop. One of them at a time sleeps on it, without the lock;
// the others wait for that one. The minder is a thread that waits in this way while nobody else has
// run the loop for a while, so a busy program never pays for a hand-over between threads.
#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

#include "link/net/transport.hpp"

namespace towline::link {

class Driver {
 public:
  using Lock = std::unique_lock<std::mutex>;

  // `after_turn` is called, with the lock, whenever the loop has run.
  Driver(io::EventLoop& loop, Transport& transport, bool busy_poll, io::Callback after_turn);
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;
  ~Driver();

  // It guards the transport and all that `after_turn` touches. The rest require it.
  Lock lock();

  // Runs the loop, once at least unless `is_done` holds already. False if the time ran out.
  bool run_until(Lock& lock, Duration timeout, const std::function<bool()>& is_done);
  // After a change to the endpoint: does what that calls for, now or soon.
  void act_now();
  void act_soon();
  // After any other change that a waiting thread may care for.
  void wake_all();

 private:
  void turn();
  void poll(Instant now);
  void sleep(Lock& lock, Deadline deadline);
  void spin(Lock& lock);
  void ring();
  void mind();

  io::EventLoop& loop_;
  Transport& transport_;
  const bool busy_poll_;
  const io::Callback after_turn_;

  std::mutex mutex_;
  std::atomic<int> lock_seekers_ = 0;
  std::condition_variable turned_;
  io::Fd doorbell_;
  Deadline sleeper_until_;  // Set while a thread sleeps on the loop.
  bool has_rung_ = false;
  Deadline act_by_;
  Instant glance_until_;

  // A caller has run the loop since the minder last looked.
  std::atomic<bool> is_attended_ = false;
  std::mutex nap_mutex_;
  std::condition_variable nap_;
  std::atomic<bool> is_ending_ = false;
  std::thread minder_;
};

}  // namespace towline::link
