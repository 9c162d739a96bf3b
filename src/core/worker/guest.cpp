#include "core/worker/guest.hpp"

#include "base/text.hpp"
#include "core/model/messages.hpp"

namespace towline::core {
namespace {

constexpr Duration kGuestRest = 1s;
// One may only mean that the whole node is being signalled, and that our worker is next.
constexpr int kMostFailures = 3;
constexpr std::size_t kMostComplaintBytes = 1024;

}  // namespace

void Guest::on_host(Instant now, const pb::ToWorker::Host& host, const LaunchSite& site) {
  const Attempt attempt = attempt_from(host.attempt());
  if (is_closed_) return;  // The server will hear that we have left.
  if (stay_) {             // Only a server that lost part of its journal does this.
    pb::FromWorker::Hosting& refusal = *news_.emplace_back().mutable_hosting();
    write_to(*refusal.mutable_attempt(), attempt);
    return refusal.set_trouble("its worker was still ending another task");
  }
  stay_ = {attempt, make_agent_launch(host, site), now};
}

void Guest::on_evict(const Attempt& attempt) {
  if (stay_ && stay_->attempt == attempt) {
    stay_->is_evicted = true;
  } else {
    write_to(*news_.emplace_back().mutable_vacated(), attempt);
  }
}

void Guest::on_output(pb::Piece::Kind kind, std::string_view data) {
  Stay& stay = stay_.value();
  if (kind == pb::Piece::ERR) {
    stay.complaint += data.substr(0, kMostComplaintBytes - stay.complaint.size());
    return;
  }
  if (!stay.is_announced) {
    const std::size_t end = data.find('\n');
    stay.hosting.mutable_contact()->append(data.substr(0, end));
    if (end == std::string_view::npos) return;
    announce(stay);
  }
  stay.is_busy = data.ends_with(kAgentIsBusy);
}

void Guest::on_exit(Instant now, const pb::Outcome& outcome) {
  Stay& stay = stay_.value();
  stay.is_running = false;
  if (stay.is_announced || stay.is_stopping) return;
  stay.hosting.clear_contact();
  if (outcome.kind() == pb::Outcome::NO_ROOM || ++stay.failures < kMostFailures) {
    stay.complaint.clear();
    stay.start_at = now + kGuestRest;
    return;
  }
  // The task still starts, since it may never call `task exec`.
  const std::string why = std::string{trim(stay.complaint)} + outcome.message();
  stay.hosting.set_trouble(why.empty() ? "it was killed" : why);
  announce(stay);
}

void Guest::close(bool lets_commands_finish) {
  is_closed_ = true;
  lets_commands_finish_ = lets_commands_finish_ && lets_commands_finish;
}

AgentEffects Guest::settle(Instant now) {
  if (!stay_) return {};
  Stay& stay = *stay_;
  AgentEffects effects{stay.attempt};
  if (stay.is_evicted || (is_closed_ && !(lets_commands_finish_ && stay.is_busy))) {
    stay.start_at.reset();
    effects.stop = !std::exchange(stay.is_stopping, true) && stay.is_running;
  } else if (is_due(stay.start_at, now)) {
    stay.start_at.reset();
    stay.is_running = true;
    effects.start = stay.launch;
  }
  if (stay.is_evicted && !stay.is_running) {
    write_to(*news_.emplace_back().mutable_vacated(), stay.attempt);
    stay_.reset();
  }
  return effects;
}

void Guest::restate(pb::FromWorker::Register& request) {
  news_.clear();
  if (!stay_) return;
  write_to(*request.mutable_guest(), stay_->attempt);
  stay_->is_evicted = false;  // It is told again, and a second answer could meet a later stay.
  if (stay_->is_announced) announce(*stay_);
}

void Guest::announce(Stay& stay) {
  stay.is_announced = true;
  write_to(*stay.hosting.mutable_attempt(), stay.attempt);
  *news_.emplace_back().mutable_hosting() = stay.hosting;
}

}  // namespace towline::core
