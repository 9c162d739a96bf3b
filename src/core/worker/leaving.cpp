// How a worker leaves: it stops its tasks, delivers what has ended, and tells the server.
#include <algorithm>

#include "core/worker/worker.hpp"

namespace towline::core {
namespace {

constexpr Duration kFarewellTimeout = 5s;
constexpr Duration kNoticeTimeout = 30s;
// Only a process that is stuck in the kernel outlasts this. Its shepherd stays with it.
constexpr Duration kStopTimeout = 10s;
constexpr Duration kLastWriteTimeout = 3s;
constexpr Duration kLastDeliveryTimeout = 90s;  // A spot instance has two minutes' notice.

}  // namespace

Worker Worker::posthumous(Instant now, Token token) {
  Worker worker{now, token, {}, {}};
  worker.leave(now, {.departure = pb::CONNECTION_LOST, .patience = kNoticeTimeout});
  return worker;
}

void Worker::shut_down(Instant now, std::string reason, bool is_failure) {
  if (leaving_ && leaving_->is_signaled) {  // Ctrl-C, twice.
    leaving_->stop_delivering_at.reset();
    pool_.hurry(now);
  }
  resign(now, {std::move(reason), is_failure}, pb::CONNECTION_LOST);
  leaving_.value().is_signaled |= !is_failure;
}

void Worker::drain(Instant leave_at, std::string reason) {
  effects_.notes.push_back({Level::warn, fmt::format("No more tasks will start: {}", reason)});
  drain_ = {leave_at, std::move(reason)};
  pool_.end_by(leave_at);
}

void Worker::settle_drain(Instant now) {
  Drain& drain = drain_.value();
  if (can_talk() && !std::exchange(drain.told_server, true)) {
    effects_.send.emplace_back().mutable_draining();
  }
  const bool is_done = held_attempts().empty() && !guest_.is_running();
  if (is_done || now >= drain.leave_at) shut_down(now, drain.reason, false);
}

void Worker::resign(Instant now, WorkerExit exit, pb::Departure departure) {
  const bool server_may_know_us = epoch_ > 0;
  exit.owes_notice = server_may_know_us;
  leave(now, {.exit = std::move(exit),
              .departure = departure,
              .patience = server_may_know_us ? kFarewellTimeout : 0s});
}

void Worker::on_dismiss(Instant now, const pb::ToWorker::Dismiss& dismiss) {
  const bool is_server_lost = !dismiss.is_routine();
  leave(now,
        {.exit = {dismiss.reason(), is_server_lost, true},
         .departure = pb::STOPPED,
         .patience = kFarewellTimeout},
        is_server_lost && config_.on_server_lost() == pb::WorkerConfig::FINISH_RUNNING);
}

void Worker::lose_server(Instant now, std::string reason) {
  if (leaving_) {
    leaving_->exit.owes_notice = false;
    leaving_->patience = 0s;
    leaving_->stop_delivering_at.reset();
    if (leaving_->tasks_are_gone) leaving_->give_up_at = now;
    return;
  }
  leave(now, {.exit = {std::move(reason), true, false}, .departure = pb::HEARTBEAT_LOST},
        config_.on_server_lost() == pb::WorkerConfig::FINISH_RUNNING);
}

void Worker::leave(Instant now, Leaving leaving, bool lets_tasks_finish) {
  if (!leaving_ && welcomed_) effects_.send.emplace_back().mutable_draining();
  if (welcomed_ && leaving.patience > 0s) leaving.stop_delivering_at = now + kLastDeliveryTimeout;
  if (!leaving_) leaving_ = std::move(leaving);
  pool_.stop_running(now,
                     lets_tasks_finish);  // One whose output has nowhere to go could never finish.
  guest_.close(lets_tasks_finish);
  if (lets_tasks_finish) return;
  leaving_->give_up_at = leaving_->give_up_at.value_or(now + kStopTimeout);
}

// A task whose outputs are not delivered by then has no result, and runs again.
Deadline Worker::delivers_until() const {
  if (!leaving_ || leaving_->tasks_are_gone || !leaving_->stop_delivering_at) return std::nullopt;
  return std::min(*leaving_->stop_delivering_at, lease_end_);
}

// No grace outlasts the lease.
Deadline Worker::hurries_at() const {
  const bool is_bound = config_.on_server_lost() != pb::WorkerConfig::FINISH_RUNNING;
  return leaving_ && is_bound && pool_.is_running_any() && !pool_.is_hurried() ? lease_end_
                                                                               : Deadline{};
}

void Worker::settle_leaving(Instant now) {
  Leaving& leaving = leaving_.value();
  const bool is_running_any = pool_.is_running_any() || guest_.is_running();
  if (!leaving.stop_writing_at && !is_running_any) {
    leaving.stop_writing_at = now + kLastWriteTimeout;
  }
  if (is_running_any && leaving.give_up_at && pool_.last_grace_end() > now) {
    leaving.give_up_at = pool_.last_grace_end() + kStopTimeout;
  }
  if (is_due(delivers_until(), now)) leaving.stop_delivering_at.reset();
  const bool awaits_delivery = delivers_until() && !courier_->has_delivered_all();
  if (awaits_delivery) leaving.give_up_at = now + kStopTimeout;
  if (!leaving.tasks_are_gone && !is_running_any && !awaits_delivery &&
      (streamer_.has_written_all() || is_due(leaving.stop_writing_at, now))) {
    leaving.tasks_are_gone = true;
    leaving.give_up_at = now + leaving.patience;
    effects_.watchdog = Instant::max();
  }
  if (leaving.tasks_are_gone && linked_ && !std::exchange(leaving.told_server, true)) {
    send_notices();
    reporter_.rewind(now);
    pb::FromWorker::Leave& message = *effects_.send.emplace_back().mutable_leave();
    message.set_token(raw(token_));
    message.set_reason(leaving.departure);
    message.set_is_signaled(leaving.is_signaled);
    *message.mutable_report() = reporter_.take_report(false);
  }
  if (is_due(leaving.give_up_at, now) && !std::exchange(leaving.announced, true)) {
    effects_.exit = leaving.exit;
  }
}

}  // namespace towline::core
