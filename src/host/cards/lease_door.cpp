#include "host/cards/lease_door.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "base/limits.hpp"
#include "core/model/lease.hpp"
#include "core/model/messages.hpp"
#include "io/local_socket.hpp"
#include "io/system.hpp"

namespace towline::host {
namespace {

// It allows for a server that restarts between telling the worker and telling the holder.
constexpr Duration kClaimTimeout = 15s;
// After that, only the driver keeps the card from others.
constexpr Duration kKillTimeout = 5s;
constexpr std::size_t kMostStrangers = 256;

}  // namespace

bool send_packet(const io::Fd& socket, const google::protobuf::MessageLite& message) {
  const std::string bytes = message.SerializeAsString();
  return ::send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL) > 0;
}

bool receive_packet(const io::Fd& socket, google::protobuf::MessageLite& message) {
  std::string bytes(4 * limits::kLeaseBytes, '\0');
  const ssize_t size = TEMP_FAILURE_RETRY(::recv(socket.get(), bytes.data(), bytes.size(), 0));
  return size > 0 && message.ParseFromArray(bytes.data(), static_cast<int>(size));
}

Result<std::unique_ptr<LeaseDoor>> LeaseDoor::open(io::EventLoop& loop) {
  auto door = std::make_unique<LeaseDoor>(loop);
  door->address_ = fmt::format("@towline-leases-{:016x}", io::random_number());
  door->socket_ =
      TRY(io::bound_socket(io::LocalAddress{door->address_}, SOCK_SEQPACKET | SOCK_NONBLOCK));
  if (::listen(door->socket_.get(), SOMAXCONN) != 0) return io::fail_with_errno("cannot listen");
  return door;
}

void LeaseDoor::listen(OnExit on_exit) {
  on_exit_ = std::move(on_exit);
  watch_.emplace(loop_, socket_, io::Watch::For::reading, [this] { accept(); });
}

// Any process can connect, so the oldest that has shown no secret makes way.
void LeaseDoor::accept() {
  io::Fd socket{::accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)};
  if (!socket) return;
  if (callers_.size() >= leases_.size() + kMostStrangers) {
    callers_.erase(
        std::ranges::find_if(callers_, [](const Caller& each) { return !each.attempt; }));
  }
  const auto caller = callers_.emplace(callers_.end());
  ucred peer{};
  socklen_t size = sizeof peer;
  ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  caller->pid = peer.pid;
  caller->socket = std::move(socket);
  caller->watch.emplace(loop_, caller->socket, io::Watch::For::reading,
                        [this, caller] { receive(caller); });
}

void LeaseDoor::receive(Callers::iterator caller) {
  pb::FromHolder message;
  const bool has_spoken = receive_packet(caller->socket, message);
  if (const auto attempt = caller->attempt) {
    // It may be another user, whose words go into the journal.
    const bool is_signaled = message.outcome().kind() == pb::Outcome::SIGNALED;
    const auto kind = is_signaled ? pb::Outcome::SIGNALED : pb::Outcome::EXITED;
    return finish(*attempt, has_spoken ? core::make_outcome(kind, message.outcome().code())
                                       : core::make_outcome(pb::Outcome::UNSUPERVISED));
  }
  const Attempt attempt = core::attempt_from(message.attempt());
  Lease* lease = has_spoken ? find_in(leases_, attempt) : nullptr;
  if (lease == nullptr || lease->holder || lease->launch.lease_secret() != message.secret()) {
    callers_.erase(caller);
    return;
  }
  caller->attempt = attempt;
  lease->holder = caller;
  give_ups_.erase(attempt);
  pb::ToHolder start;
  start.set_env(lease->launch.env());
  send_packet(caller->socket, start);
}

void LeaseDoor::start(const Attempt& attempt, const pb::Launch& launch) {
  leases_[attempt] = {launch};
  give_ups_.set(attempt, io::instant() + kClaimTimeout);
}

void LeaseDoor::drain(const core::DrainOrder& order) {
  Lease* lease = find_in(leases_, order.attempt);
  if (lease == nullptr) return;
  if (!lease->holder) {
    lease->launch.set_lease_secret(~lease->launch.lease_secret());
    return give_ups_.set(order.attempt, io::instant());
  }
  pb::ToHolder message;
  message.set_order(order.kills ? pb::ToHolder::KILL : pb::ToHolder::TERMINATE);
  message.set_why(order.why);
  send_packet((*lease->holder)->socket, message);
  if (order.kills) give_ups_.set(order.attempt, io::instant() + kKillTimeout);
}

void LeaseDoor::stop(const Attempt& attempt) {
  if (!leases_.contains(attempt)) return;
  drain({attempt, false, "its worker was stopped, or has lost the server for too long"});
  kills_.set(attempt, io::instant() + core::kStopGrace);
}

void LeaseDoor::sweep(Instant now) {
  while (const auto attempt = kills_.take_due(now)) drain({*attempt, true});
  while (const auto attempt = give_ups_.take_due(now)) {
    finish(*attempt, core::not_started({"its cards were not taken when they were granted"}));
  }
}

void LeaseDoor::finish(const Attempt& attempt, pb::Outcome outcome) {
  if (const auto holder = leases_.extract(attempt).mapped().holder) callers_.erase(*holder);
  kills_.erase(attempt);
  give_ups_.erase(attempt);
  on_exit_(attempt, std::move(outcome));
}

HolderMarks LeaseDoor::marks() const {
  HolderMarks marks{address_};
  for (const Caller& caller : callers_) {
    if (caller.attempt) marks.leases[caller.pid] = *caller.attempt;
  }
  return marks;
}

}  // namespace towline::host
