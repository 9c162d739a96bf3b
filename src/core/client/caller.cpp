#include "core/client/caller.hpp"

namespace towline::core {
namespace {

// A connection that broke during the handshake says nothing about the server.
constexpr Duration kFirstContactTolerance = 500ms;
constexpr Duration kDiskRetryInterval = 250ms;

}  // namespace

void Caller::call(Instant now, pb::Request request, Duration patience) {
  request.set_id(++last_id_);
  request_ = std::move(request);
  patience_ = patience;
  sent_ = false;
  outage_since_ = now;
  disk_trouble_.reset();
  repeats_at_.reset();
}

void Caller::on_linked() {
  linked_ = true;
  sent_ = false;
  outage_.reset();
}

void Caller::on_outage(Instant now, const Outage& outage) {
  if (!outage_) outage_since_ = now;
  outage_ = outage;
}

bool Caller::on_reply(Instant now, const pb::Reply& reply) {
  if (!request_ || reply.id() != request_->id()) return false;
  if (reply.blames_disk() && sits_out_full_disks_) {
    request_->set_id(++last_id_);
    sent_ = false;
    disk_trouble_ = reply.error();
    repeats_at_ = now + kDiskRetryInterval;
    return false;
  }
  if (!reply.interim()) request_.reset();
  return true;
}

const pb::Request* Caller::take_unsent(Instant now) {
  if (is_due(repeats_at_, now)) repeats_at_.reset();
  if (!request_ || !linked_ || outage_ || repeats_at_ || std::exchange(sent_, true)) return nullptr;
  return &*request_;
}

std::optional<Error> Caller::take_failure(Instant now) {
  if (!outage_ || !request_ || !is_due(gives_up_at(), now)) return std::nullopt;
  const bool may_have_been_accepted =
      (request_->has_submit() || request_->has_submit_extended() ||
       request_->has_submit_with_terms() || request_->has_submit_with_policy()) &&
      linked_;
  request_.reset();
  if (!may_have_been_accepted) return Error{outage_->detail};
  return Error{outage_->detail +
               "\nThe job may have been accepted: look at `towline job list "
               "--all` before you submit it again."};
}

Deadline Caller::next_deadline() const { return earliest({gives_up_at(), repeats_at_}); }

Deadline Caller::gives_up_at() const {
  return request_ && outage_ ? outage_since_ + tolerance_for(outage_->kind) : Deadline{};
}

Duration Caller::tolerance_for(Outage::Kind kind) const {
  if (kind == Outage::Kind::ended) return 0s;
  if (linked_) return patience_;
  if (kind == Outage::Kind::rejected) return 0s;
  return expected_within_.value_or(kind == Outage::Kind::broken ? kFirstContactTolerance : 0s);
}

}  // namespace towline::core
