#include "io/background.hpp"

#include <csignal>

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
  has_thread_ =
      has_thread_ || start_thread([queue = queue_, mailbox = mailbox_] { serve(queue, mailbox); });
  if (!has_thread_) return report(queue_, *mailbox_, chore());  // Better to block than to fail.
  {
    const std::scoped_lock lock{queue_->mutex};
    queue_->chores.push_back(std::move(chore));
  }
  queue_->changed.notify_one();
}

void Background::serve(const std::shared_ptr<Queue>& queue,
                       const std::shared_ptr<Mailbox>& mailbox) {
  while (true) {
    std::unique_lock lock{queue->mutex};
    queue->changed.wait(lock, [&] { return queue->abandoned || !queue->chores.empty(); });
    if (queue->abandoned) return;
    const Chore chore = std::move(queue->chores.front());
    queue->chores.pop_front();
    lock.unlock();
    report(queue, *mailbox, chore());
  }
}

void Background::report(const std::weak_ptr<Queue>& queue, Mailbox& mailbox, Callback done) {
  mailbox.post([queue, done = std::move(done)] {
    const auto alive = queue.lock();
    if (alive && !alive->abandoned) done();
  });
}

}  // namespace towline::io
