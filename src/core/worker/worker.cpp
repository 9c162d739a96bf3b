#include "core/worker/worker.hpp"

#include "base/containers.hpp"
#include "base/duration.hpp"
#include "core/model/lease.hpp"
#include "core/model/messages.hpp"

namespace towline::core {
namespace {

constexpr Duration kComplainAfter = 1s;
constexpr std::size_t kMostNotices = 4096;  // While the server cannot be reached.

std::int64_t stamp_of(Instant time) { return time.time_since_epoch().count(); }

Duration patience_of(const pb::WorkerConfig& config) {
  const Duration own = span_from(config.reconnect_timeout());
  return own > 0s ? own : kDefaultReconnectTimeout;
}

}  // namespace

Worker::Worker(Instant now, Token token, pb::WorkerConfig config, std::string program_path,
               Prefixes prefixes)
    : token_(token),
      config_(std::move(config)),
      site_{std::move(program_path), std::move(prefixes), config_.agent(), "",
            config_.lease_door()},
      lease_end_(now + patience_of(config_)),
      ends_at_(config_.has_time_limit() ? now + span_from(config_.time_limit()) : Deadline{}),
      pool_(now, config_, ends_at_),
      courier_(std::make_unique<Courier>(site_.prefixes.folder + "input.",
                                         config_.input_cache_bytes())) {}

void Worker::on_linked(Instant now) {
  linked_ = true;
  welcomed_ = false;
  on_link_resumed();
  if (leaving_) {
    leaving_->told_server = false;
    leaving_->stop_delivering_at.reset();
  } else {
    send_registration(now);
  }
}

void Worker::on_link_resumed() {
  outage_.reset();
  complain_at_.reset();
  if (std::exchange(complained_, false)) {
    effects_.notes.push_back({Level::info, "The server answers now"});
  }
}

void Worker::on_outage(Instant now, const Outage& outage) {
  if (!outage_) complain_at_ = now + kComplainAfter;
  outage_ = outage.detail;
  if (leaving_ && outage.kind != Outage::Kind::broken && outage.kind != Outage::Kind::silent) {
    leaving_->stop_delivering_at.reset();
  }
  const bool waits = config_.on_server_lost() == pb::WorkerConfig::WAIT;
  // Later on, a rejection more likely comes from a stranger who took the port of a dead server.
  const bool is_refused_for_good = outage.kind == Outage::Kind::rejected && epoch_ == 0;
  const bool is_known_gone = outage.kind == Outage::Kind::absent && is_registered() && !waits;
  if (outage.kind == Outage::Kind::ended || is_refused_for_good || is_known_gone) {
    lose_server(now, outage.detail);
  }
}

void Worker::send_registration(Instant now) {
  specs_.clear();
  told_obstacle_.clear();
  pool_.ledger().restate();
  pool_.ledger().keep({});
  relay_.rewind(now, std::nullopt);
  streamer_.park_again(now);
  reporter_.rewind(now);
  reporter_.add_returned(now, pool_.take_returned());
  reporter_.forget_returned();
  for (pb::Progress& start : pool_.starts()) reporter_.add(now, std::move(start));

  pb::FromWorker::Register& request = *effects_.send.emplace_back().mutable_registration();
  request.set_token(raw(token_));
  request.set_epoch(++epoch_);
  request.set_worker(raw(id_));
  request.set_server_uid(site_.server_uid);
  *request.mutable_config() = config_;
  request.set_stamp(registration_stamp_ = stamp_of(now));
  if (ends_at_) request.set_time_left(std::max<Duration>(*ends_at_ - now, 0s).count());
  guest_.restate(request);
  for (const Attempt& attempt : held_attempts()) write_to(*request.add_held(), attempt);
  if (drain_) drain_->told_server = false;
}

std::vector<Attempt> Worker::held_attempts() const {
  std::vector<Attempt> attempts;
  for (const auto& held : {pool_.attempts(), streamer_.results_held(), relay_.results_held(),
                           courier_->results_held(), reporter_.results_held()}) {
    attempts.insert(attempts.end(), held.begin(), held.end());
  }
  return attempts;
}

void Worker::on_message(Instant now, const pb::ToWorker& message) {
  switch (message.what_case()) {
    case pb::ToWorker::kWelcome:
      return on_welcome(now, message.welcome());
    case pb::ToWorker::kRenewed:
      return extend_lease(now, message.renewed());
    case pb::ToWorker::kAssign:
      return on_assign(now, message.assign());
    case pb::ToWorker::kRecorded:
      return reporter_.on_recorded(message.recorded());
    case pb::ToWorker::kStop:
      return on_stop(now, message.stop());
    case pb::ToWorker::kDrain:
      return pool_.drain(now, attempt_from(message.drain().attempt()), message.drain().why());
    case pb::ToWorker::kSignal:
      for (const pb::Attempt& attempt : message.signal().attempts()) {
        pool_.signal(attempt_from(attempt), message.signal().signal());
      }
      return;
    case pb::ToWorker::kGiveBack:
      return pool_.clear_queue(JobId{message.give_back()});
    case pb::ToWorker::kKeepCards:
      return pool_.ledger().keep(
          {message.keep_cards().cards().begin(), message.keep_cards().cards().end()});
    case pb::ToWorker::kHost:
      if (welcomed_) guest_.on_host(now, message.host(), site_);
      return;
    case pb::ToWorker::kEvict:
      if (welcomed_) guest_.on_evict(attempt_from(message.evict()));
      return;
    case pb::ToWorker::kJobOver:
      specs_.erase(JobId{message.job_over()});
      return;
    case pb::ToWorker::kReceipts:
      return relay_.on_receipts(message.receipts());
    case pb::ToWorker::kResendOutput:
      return relay_.rewind(now, JobId{message.resend_output()});
    case pb::ToWorker::kDismiss:
      return on_dismiss(now, message.dismiss());
    case pb::ToWorker::kFarewell:
      if (leaving_) {
        leaving_->exit.owes_notice = false;
        leaving_->give_up_at = now;
      }
      return;
    case pb::ToWorker::kFiles:
      if (welcomed_) courier_->on_message(now, message.files());
      return;
    case pb::ToWorker::WHAT_NOT_SET:
      return;
  }
}

void Worker::on_welcome(Instant now, const pb::ToWorker::Welcome& welcome) {
  if (welcome.stamp() != registration_stamp_ || leaving_) return;
  if (config_.no_shared_disk() && !welcome.carries_files()) {
    return shut_down(now, "the server is too old for --no-shared-disk; upgrade it", true);
  }
  if (!is_registered()) {
    pb::WorkerConfig agreed = config_;
    agreed.set_reconnect_timeout(welcome.reconnect_timeout());
    // A server that stalled has granted a lease that is nearly over. Ask again.
    if (Duration{stamp_of(now) - welcome.stamp()} > lease_of(agreed) / 2) {
      return send_registration(now);
    }
    config_ = std::move(agreed);
    if (welcome.has_idle_timeout()) config_.set_idle_timeout(welcome.idle_timeout());
    site_.server_uid = welcome.server_uid();
    effects_.registered = WorkerId{welcome.worker()};
    lease_end_ = {};
  }
  id_ = WorkerId{welcome.worker()};  // It changes only if damage to the journal lost the old one.
  welcomed_ = true;
  packs_successes_ = welcome.takes_successes();
  courier_->on_new_link();
  extend_lease(now, welcome.stamp());
}

void Worker::extend_lease(Instant now, std::int64_t stamp) {
  if (stamp > stamp_of(now)) return;  // We have not sent it.
  lease_end_ = std::max(lease_end_, Instant{Duration{stamp}} + lease_of(config_));
  if (config_.on_server_lost() != pb::WorkerConfig::FINISH_RUNNING) {
    effects_.watchdog = lease_end_ + kWatchdogMargin;
  }
}

bool Worker::on_notice(const Attempt& attempt, std::string message) {
  if (!pool_.is_running(attempt) && !guest_.is_running(attempt)) return false;
  if (notices_.size() == kMostNotices) notices_.pop_front();
  write_to(*notices_.emplace_back().mutable_attempt(), attempt);
  notices_.back().set_message(std::move(message));
  return true;
}

WorkerEffects Worker::settle(Now now) {
  if (is_due(ends_at_, now.instant)) {
    ends_at_.reset();
    resign(now.instant, {"its time limit was reached"}, pb::TIME_LIMIT);
  }
  if (!leaving_ && now.instant >= lease_end_) {
    const Duration waited = is_registered() ? lease_of(config_) : patience_of(config_);
    lose_server(now.instant, fmt::format("no contact with the server for {}: {}",
                                         format_duration(waited), outage_.value_or("no answer")));
  }
  if (is_due(hurries_at(), now.instant)) pool_.hurry(now.instant);
  if (is_due(complain_at_, now.instant)) {
    effects_.notes.push_back({Level::warn, fmt::format("Still trying: {}", outage_.value_or(""))});
    complain_at_.reset();
    complained_ = true;
  }
  settle_tasks(now);
  if (drain_ && !leaving_) settle_drain(now.instant);
  effects_.polls_cards = pool_.ledger().start_poll(now.instant);
  effects_.agent = guest_.settle(now.instant);
  if (can_talk()) send_news(now.instant);
  if (leaving_) settle_leaving(now.instant);

  effects_.disk = courier_->take_disk_jobs();
  effects_.cut = pool_.take_cuts();
  effects_.stop = pool_.take_stops();
  effects_.drain = pool_.take_drain_orders();
  effects_.signal = pool_.take_signals();
  effects_.resume_output = relay_.take_resumed();
  for (const Attempt& attempt : streamer_.take_resumed()) effects_.resume_output.push_back(attempt);
  return std::exchange(effects_, {});
}

void Worker::send_notices() {
  while (auto notice = take_front(notices_)) {
    *effects_.send.emplace_back().mutable_notice() = *std::move(notice);
  }
}

void Worker::send_news(Instant now) {
  if (now >= renew_at_) {
    effects_.send.emplace_back().mutable_renew()->set_stamp(stamp_of(now));
    renew_at_ = now + std::min(span_from(config_.heartbeat()), lease_of(config_) / 4);
  }
  while (auto output = relay_.take_unsent(now, pool_.has_backlog())) {
    *effects_.send.emplace_back().mutable_output() = *std::move(output);
  }
  if (std::exchange(told_obstacle_, obstacle_) != obstacle_) {
    effects_.send.emplace_back().set_obstacle(obstacle_);
  }
  if (overview_) *effects_.send.emplace_back().mutable_overview() = *std::exchange(overview_, {});
  send_notices();
  for (pb::FromWorker& news : guest_.take_news()) effects_.send.push_back(std::move(news));
  pb::FromWorker parked;
  while (const auto attempt = streamer_.take_parked(now)) {
    write_to(*parked.mutable_parked()->add_attempts(), *attempt);
  }
  while (const auto attempt = relay_.take_parked(now)) {
    write_to(*parked.mutable_parked()->add_attempts(), *attempt);
  }
  if (parked.has_parked()) effects_.send.push_back(std::move(parked));
  const bool is_reporting = is_due(reporter_.due_at(pool_.has_backlog()), now);
  courier_->send_news(now, is_reporting || leaving_, effects_.send);
  if (is_reporting) {
    effects_.sends_first = reporter_.has_expedited_news();
    *effects_.send.emplace_back().mutable_report() = reporter_.take_report(packs_successes_);
  }
  // Last, so that the server forgets a refusal which these explain.
  if (auto cards = pool_.ledger().take_news()) {
    *effects_.send.emplace_back().mutable_cards() = *std::move(cards);
  }
}

Deadline Worker::next_deadline() const {
  if (leaving_ && leaving_->announced) return std::nullopt;
  const Deadline news = earliest({renew_at_, relay_.next_deadline(), streamer_.next_parking(),
                                  reporter_.due_at(pool_.has_backlog())});
  const bool is_writing_last =
      leaving_ && !leaving_->tasks_are_gone && !streamer_.has_written_all();
  return earliest({leaving_ ? leaving_->give_up_at : lease_end_,
                   is_writing_last ? leaving_->stop_writing_at : Deadline{}, ends_at_, complain_at_,
                   pool_.next_deadline(), guest_.next_deadline(), streamer_.next_write(),
                   last_words_.next(), obstacle_.empty() ? Deadline{} : obstacle_over_at_,
                   courier_->next_deadline(can_talk()), delivers_until(), hurries_at(),
                   drain_ && !leaving_ ? drain_->leave_at : Deadline{},
                   can_talk() ? news : Deadline{}});
}

}  // namespace towline::core
