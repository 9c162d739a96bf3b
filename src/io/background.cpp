#include "io/background.hpp"

#include <unistd.h>

#include <csignal>
#include <tuple>

namespace towline::io {

std::thread make_thread(std::function<void()> body) {
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_BLOCK, &all, &before);
  std::thread thread;
  try {
    thread = std::thread{std::move(body)};
  } catch (const std::system_error&) {
    thread = {};
  }
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return thread;
}

bool start_thread(std::function<void()> body) {
  std::thread thread = make_thread(std::move(body));
  const bool has_started = thread.joinable();
  if (has_started) thread.detach();
  return has_started;
}

Background::~Background() {
  const std::scoped_lock lock{queue_->mutex};
  queue_->abandoned = true;
  queue_->changed.notify_one();
}

void Background::enqueue(Chore chore) {
  std::unique_lock lock{queue_->mutex};
  if (!queue_->has_thread) {
    queue_->has_thread = start_thread(
        [queue = queue_, mailbox = mailbox_, ends = standby_ != nullptr, niceness = niceness_] {
          // On Linux, this is the calling thread's alone.
          std::ignore = ::nice(niceness);
          serve(queue, *mailbox, ends);
        });
  }
  if (!queue_->has_thread) {
    lock.unlock();
    if (standby_ != nullptr) return standby_->enqueue(std::move(chore));
    return report(queue_, *mailbox_, chore());  // Better to block than to fail.
  }
  queue_->chores.push_back(std::move(chore));
  lock.unlock();
  queue_->changed.notify_one();
}

void Background::serve(const std::shared_ptr<Queue>& queue, Mailbox& mailbox, bool ends_when_idle) {
  constexpr Duration kLongestIdle = 1s;
  const auto has_news = [&] { return queue->abandoned || !queue->chores.empty(); };
  while (true) {
    std::unique_lock lock{queue->mutex};
    if (!ends_when_idle) {
      queue->changed.wait(lock, has_news);
    } else if (!queue->changed.wait_for(lock, kLongestIdle, has_news)) {
      queue->has_thread = false;
      return mailbox.post([] {});  // A loop trims the heap only after a step.
    }
    if (queue->abandoned) return;
    const Chore chore = std::move(queue->chores.front());
    queue->chores.pop_front();
    lock.unlock();
    report(queue, mailbox, chore());
  }
}

void Background::report(const std::weak_ptr<Queue>& queue, Mailbox& mailbox, Callback done) {
  mailbox.post([queue, done = std::move(done)] {
    const auto alive = queue.lock();
    if (alive && !alive->abandoned) done();
  });
}

}  // namespace towline::io
