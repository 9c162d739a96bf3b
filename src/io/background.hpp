// A thread for calls that can block, so that the event loop never makes them.
#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>

#include "io/event_loop.hpp"

namespace towline::io {

// It is deaf to signals, which are the event loop's to take. Not joinable if the machine has no
// room for one.
std::thread make_thread(std::function<void()> body);
// The same, detached. False if there is no room.
[[nodiscard]] bool start_thread(std::function<void()> body);

// Chores run one at a time and in order. The thread is never joined, since a hung mount could hold
// it for ever: a chore must own all that it uses, and its `done` is dropped once this is destroyed.
class Background {
 public:
  // An idle thread keeps its stack, and a cache of freed blocks that pins pages all over the heap.
  // One that is seldom needed should end, and start anew for the next chore.
  enum class WhenIdle : std::uint8_t { stays, ends };

  explicit Background(const EventLoop& loop, WhenIdle when_idle = WhenIdle::stays)
      : mailbox_(loop.mailbox()), when_idle_(when_idle) {}
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  ~Background();

  // Calls `work` on the thread, and then `done` on the loop with what it gave.
  template <class Work, class Done>
  void run(Work work, Done done) {
    enqueue([work = std::move(work), done = std::move(done)]() mutable -> Callback {
      auto result = std::make_shared<decltype(work())>(work());
      return [done = std::move(done), result]() mutable { done(std::move(*result)); };
    });
  }

 private:
  using Chore = std::function<Callback()>;

  struct Queue {
    std::mutex mutex;
    std::condition_variable changed;
    std::deque<Chore> chores;
    bool has_thread = false;
    bool abandoned = false;  // Written only by the loop's thread.
  };

  void enqueue(Chore chore);
  static void report(const std::weak_ptr<Queue>& queue, Mailbox& mailbox, Callback done);
  static void serve(const std::shared_ptr<Queue>& queue, Mailbox& mailbox, WhenIdle when_idle);

  std::shared_ptr<Mailbox> mailbox_;
  std::shared_ptr<Queue> queue_ = std::make_shared<Queue>();
  WhenIdle when_idle_;
};

}  // namespace towline::io
