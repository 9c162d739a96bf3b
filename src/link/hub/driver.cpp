#include "link/hub/driver.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <array>

#include "io/system.hpp"
#include "link/hub/errors.hpp"

namespace towline::link {
namespace {

// Twice this must stay well below the time after which a peer takes a lane for stalled.
constexpr Duration kNap = 20ms;
constexpr Duration kSoon = 1ms;
constexpr Duration kGlanceTime = 20us;
constexpr Duration kForEver = 24h * 365 * 100;

}  // namespace

Driver::Driver(io::EventLoop& loop, Transport& transport, bool busy_poll, io::Callback after_turn)
    : loop_(loop),
      transport_(transport),
      busy_poll_(busy_poll),
      after_turn_(std::move(after_turn)),
      doorbell_(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (!doorbell_) or_throw<void>(io::fail_with_errno("cannot make an event descriptor"));
  minder_ = io::make_thread([this] { mind(); });
  if (!minder_.joinable()) throw HubError{"cannot start a thread"};
}

Driver::~Driver() {
  {
    const std::scoped_lock both{mutex_, nap_mutex_};
    is_ending_ = true;
    ring();
  }
  nap_.notify_one();
  minder_.join();
}

Driver::Lock Driver::lock() {
  Lock lock{mutex_, std::try_to_lock};
  if (lock) return lock;
  ++lock_seekers_;
  lock.lock();
  --lock_seekers_;
  return lock;
}

bool Driver::run_until(Lock& lock, Duration timeout, const std::function<bool()>& is_done) {
  if (is_done()) return true;
  const Instant start = io::instant();
  const Instant deadline = start + std::clamp<Duration>(timeout, 0s, kForEver);
  poll(start);
  ring();
  while (!is_done()) {
    if (timeout <= 0s || deadline <= io::instant()) return false;
    if (sleeper_until_) {
      turned_.wait_for(lock, deadline - io::instant());
      continue;
    }
    busy_poll_ ? spin(lock) : sleep(lock, deadline);
    poll(io::instant());
  }
  return true;
}

void Driver::turn() {
  act_by_.reset();
  transport_.wait(Instant{});
  after_turn_();
  transport_.act();
  turned_.notify_all();
}

// For a caller that polls hard, the next message tends to come the way of the last, and looking
// there saves a system call.
void Driver::poll(Instant now) {
  is_attended_.store(true, std::memory_order_relaxed);
  if (now >= glance_until_) {
    glance_until_ = now + kGlanceTime;
    return turn();
  }
  transport_.read_latest();
  after_turn_();
  transport_.act();
  turned_.notify_all();
}

void Driver::act_now() {
  act_by_.reset();
  transport_.act();
  if (sleeper_until_ && is_due(transport_.next_deadline(), *sleeper_until_ - 1ns)) ring();
}

void Driver::act_soon() {
  if (act_by_) return;
  act_by_ = io::instant() + kSoon;
  if (sleeper_until_ > act_by_) ring();
}

void Driver::wake_all() {
  ring();
  turned_.notify_all();
}

void Driver::sleep(Lock& lock, Deadline deadline) {
  const Deadline until = earliest({deadline, transport_.next_deadline(), act_by_});
  sleeper_until_ = until.value_or(Instant::max());
  std::array<pollfd, 2> sources{{{loop_.descriptor().get(), POLLIN}, {doorbell_.get(), POLLIN}}};
  lock.unlock();
  ::poll(sources.data(), sources.size(), io::milliseconds_until(until));
  lock = this->lock();
  sleeper_until_.reset();
  glance_until_ = {};
  eventfd_t rings = 0;
  if (std::exchange(has_rung_, false)) ::eventfd_read(doorbell_.get(), &rings);
}

// A mutex is not fair, and would let a spinning thread keep it for good.
void Driver::spin(Lock& lock) {
  if (lock_seekers_ == 0) return;
  lock.unlock();
  while (lock_seekers_ > 0) std::this_thread::yield();
  lock = this->lock();
}

void Driver::ring() {
  if (sleeper_until_ && !std::exchange(has_rung_, true)) ::eventfd_write(doorbell_.get(), 1);
}

void Driver::mind() {
  while (!is_ending_) {
    if (!is_attended_.exchange(false)) {
      Lock held = lock();
      while (!sleeper_until_ && !is_attended_ && !is_ending_) {
        turn();
        sleep(held, std::nullopt);
      }
      turned_.notify_all();  // A caller may have been waiting for its place on the loop.
    }
    Lock napping{nap_mutex_};
    nap_.wait_for(napping, kNap, [&] { return is_ending_.load(); });
  }
}

}  // namespace towline::link
