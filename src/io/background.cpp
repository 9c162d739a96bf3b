#include "io/background.hpp"

#include <csignal>
#include <thread>

namespace towline::io {

void start_thread(std::function<void()> body) {
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_BLOCK, &all, &before);
  std::thread{std::move(body)}.detach();
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

Background::~Background() {
  if (!queue_) return;
  const std::scoped_lock lock{queue_->mutex};
  queue_->abandoned = true;
  queue_->changed.notify_one();
}

void Background::enqueue(Chore chore) {
  if (!queue_) {
    queue_ = std::make_shared<Queue>();
    start_thread([queue = queue_, mailbox = mailbox_] { serve(queue, mailbox); });
  }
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
    mailbox->post([weak = std::weak_ptr{queue}, done = chore()] {
      const auto alive = weak.lock();
      if (alive && !alive->abandoned) done();
    });
  }
}

}  // namespace towline::io
