#include "io/event_loop.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/check.hpp"
#include "base/containers.hpp"
#include "base/ids.hpp"
#include "io/system.hpp"

namespace towline::io {

Mailbox::Mailbox() : doorbell_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

void Mailbox::post(Callback callback) {
  {
    const std::scoped_lock lock{mutex_};
    letters_.push_back(std::move(callback));
  }
  ::eventfd_write(doorbell_.get(), 1);
}

void Mailbox::deliver() {
  eventfd_t rings = 0;
  ::eventfd_read(doorbell_.get(), &rings);
  std::vector<Callback> letters;
  {
    const std::scoped_lock lock{mutex_};
    letters.swap(letters_);
  }
  for (const Callback& letter : letters) letter();
}

Watch::Watch(EventLoop& loop, const Fd& fd, For interest, Callback on_ready)
    : loop_(loop), fd_(fd.get()), id_(++loop.last_id_) {
  loop_.callbacks_[id_] = std::make_shared<Callback>(std::move(on_ready));
  want(interest);
}

Watch::~Watch() {
  if (is_hurried_) ::epoll_ctl(loop_.hurried_.get(), EPOLL_CTL_DEL, fd_, nullptr);
  want(For::nothing);
  loop_.callbacks_.erase(id_);
}

void Watch::want(For interest) {
  if (interest == interest_) return;
  constexpr std::array<std::uint32_t, 4> kEvents{0, EPOLLIN, EPOLLOUT, EPOLLIN | EPOLLOUT};
  epoll_event event{.events = kEvents.at(raw(interest)), .data = {.u64 = id_}};
  int operation = EPOLL_CTL_MOD;
  if (interest_ == For::nothing) operation = EPOLL_CTL_ADD;
  if (interest == For::nothing) operation = EPOLL_CTL_DEL;
  TOWLINE_CHECK(::epoll_ctl(loop_.epoll_.get(), operation, fd_, &event) == 0);
  interest_ = interest;
}

void Watch::hurry() {
  if (!loop_.hurried_) {
    loop_.hurried_ = Fd{::epoll_create1(EPOLL_CLOEXEC)};
    if (!loop_.hurried_) return;
    loop_.mailbox_watch_.hurry();  // What is urgent may wait for another thread.
  }
  epoll_event event{.events = EPOLLIN, .data = {.u64 = id_}};
  is_hurried_ = ::epoll_ctl(loop_.hurried_.get(), EPOLL_CTL_ADD, fd_, &event) == 0;
}

EventLoop::EventLoop()
    : epoll_(::epoll_create1(EPOLL_CLOEXEC)),
      mailbox_watch_(*this, mailbox_->doorbell_, Watch::For::reading,
                     [this] { mailbox_->deliver(); }) {}

Result<> EventLoop::check_room() {
  const auto two_descriptors = make_pipe();
  return two_descriptors ? Result<>{} : std::unexpected(two_descriptors.error());
}

void EventLoop::wait(Deadline deadline) {
  if (woke_at_) {
    const Duration step = instant() - *woke_at_;
    longest_step_ = std::max(longest_step_, step);
    steps_.add(step);
  }
  woke_at_.reset();
  if (run_ready(epoll_, milliseconds_until(deadline)) && hurried_) run_ready(hurried_, 0);
}

// True if more may be ready.
bool EventLoop::run_ready(const Fd& epoll, int timeout_ms) {
  std::array<epoll_event, 6> events;  // Few, so that a turn is short.
  const int ready = ::epoll_wait(epoll.get(), events.data(), events.size(), timeout_ms);
  if (!woke_at_) woke_at_ = instant();
  for (const epoll_event& event :
       std::span{events}.first(static_cast<std::size_t>(std::max(ready, 0)))) {
    // An earlier callback may have ended this watch, and this one may end itself.
    if (const auto* entry = find_in(callbacks_, std::uint64_t{event.data.u64})) {
      const std::shared_ptr<Callback> kept_alive = *entry;
      (*kept_alive)();
    }
  }
  return std::cmp_equal(ready, events.size());
}

void EventLoop::on_signals(std::initializer_list<int> signals, std::function<void(int)> handle) {
  sigset_t wanted;
  ::sigemptyset(&wanted);
  for (const int signal : signals) {
    struct sigaction current{};
    ::sigaction(signal, nullptr, &current);
    if (signal != SIGHUP || current.sa_handler != SIG_IGN) ::sigaddset(&wanted, signal);
  }
  ::pthread_sigmask(SIG_BLOCK, &wanted, nullptr);
  signals_ = Fd{::signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK)};
  signal_watch_.emplace(*this, signals_, Watch::For::reading, [this, handle = std::move(handle)] {
    signalfd_siginfo info{};
    if (::read(signals_.get(), &info, sizeof info) > 0) handle(static_cast<int>(info.ssi_signo));
  });
}

}  // namespace towline::io
