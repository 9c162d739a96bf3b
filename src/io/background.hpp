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
  explicit Background(const EventLoop& loop) : mailbox_(loop.mailbox()) {}
  // For a chore now and then, each given after the last is done. An idle thread keeps its stack,
  // and a cache of freed blocks that pins pages all over the heap, so this one ends. If there is no
  // room for another later, `standby` takes the chore as its own: in its turn, and at its priority.
  explicit Background(Background* standby, int niceness = 0)
      : mailbox_(standby->mailbox_), standby_(standby), niceness_(niceness) {}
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
  static void serve(const std::shared_ptr<Queue>& queue, Mailbox& mailbox, bool ends_when_idle);

  std::shared_ptr<Mailbox> mailbox_;
  std::shared_ptr<Queue> queue_ = std::make_shared<Queue>();
  Background* standby_ = nullptr;
  int niceness_ = 0;
};

}  // namespace towline::io
