#include "core/server/commit_queue.hpp"

#include <algorithm>
#include <iterator>

#include "base/check.hpp"
#include "core/journal/records.hpp"

namespace towline::core {
namespace {

constexpr Duration kRetryInterval = 500ms;
constexpr Duration kStallTimeout = 5s;

template <class T>
void move_append(std::vector<T>& from, std::vector<T>& to) {
  std::ranges::move(from, std::back_inserter(to));
}

}  // namespace

void CommitQueue::record(const pb::Fact& fact) { journal::append_record(fact, open_.records); }

void CommitQueue::propose(Submission submission) {
  if (writing_ && !stalls_at_) explain_delay(submission);
  open_.submissions.push_back(std::move(submission));
}

CommitQueue::Submission* CommitQueue::find_proposed(std::uint64_t token) {
  for (Batch* batch : {&open_, writing_ ? &*writing_ : &open_}) {
    for (Submission& submission : batch->submissions) {
      const pb::Fact& fact = submission.fact;
      const auto its = fact.has_staged() ? fact.staged().token() : fact.submitted().spec().token();
      if (token != 0 && its == token) return &submission;
    }
  }
  return nullptr;
}

std::uint32_t CommitQueue::last_proposed_job() const {
  for (const Batch* batch : {&open_, writing_ ? &*writing_ : &open_}) {
    const auto newest = std::find_if(batch->submissions.rbegin(), batch->submissions.rend(),
                                     [](const auto& each) { return each.fact.has_submitted(); });
    if (newest != batch->submissions.rend()) return newest->fact.submitted().job();
  }
  return 0;
}

void CommitQueue::send_when_durable(Outgoing message) {
  if (trouble_ && message.if_stuck == IfStuck::apologize) {
    auto& reply = std::get<pb::Reply>(message.message);
    reply.set_error("the change is in effect, but a crash would undo it: " + *trouble_);
    reply.set_blames_disk(true);
    message.if_stuck = IfStuck::go;
  }
  if (trouble_ && message.if_stuck == IfStuck::go_and_repeat) {
    send_now(message);
    message.if_stuck = IfStuck::wait;
  }

  const bool goes_anyway = trouble_ && message.if_stuck == IfStuck::go;
  if (!goes_anyway && !open_.records.empty()) {
    open_.held.push_back(std::move(message));
  } else if (!goes_anyway && writing_ && !writing_->records.empty()) {
    writing_->held.push_back(std::move(message));
  } else {
    send_now(std::move(message));
  }
}

std::optional<std::string> CommitQueue::start_write(Instant now) {
  // A submission never waits for the next retry: it is to be answered at once, either way.
  const bool is_resting = retry_at_ && now < *retry_at_ && open_.submissions.empty();
  if (writing_ || open_.empty() || is_resting) return std::nullopt;
  writing_ = std::exchange(open_, {});
  stalls_at_ = now + kStallTimeout;
  std::string bytes = writing_->records;
  for (const Submission& each : writing_->submissions) journal::append_record(each.fact, bytes);
  return bytes;
}

std::vector<CommitQueue::Submission> CommitQueue::on_written() {
  TOWLINE_CHECK(writing_.has_value());
  Batch written = *std::exchange(writing_, std::nullopt);
  trouble_.reset();
  last_complaint_.clear();
  retry_at_.reset();
  move_append(written.held, released_);
  return std::move(written.submissions);
}

void CommitQueue::on_write_failed(Instant now, const std::string& reason) {
  TOWLINE_CHECK(writing_.has_value());
  Batch failed = *std::exchange(writing_, std::nullopt);
  for (const Submission& submission : failed.submissions) {
    for (const Asker& asker : submission.askers) {
      send_now(asker.refuse_job_for_disk(reason));
    }
  }
  last_complaint_ = reason;
  if (failed.records.empty()) {
    if (open_.records.empty()) trouble_.reset();
    return;
  }
  retry_at_ = now + kRetryInterval;
  open_.records.insert(0, failed.records);
  declare_trouble(reason, std::move(failed.held));
}

bool CommitQueue::notice_stall(Instant now) {
  if (!writing_ || !is_due(stalls_at_, now)) return false;
  stalls_at_.reset();
  last_complaint_ = "the journal's disk does not answer";
  declare_trouble(last_complaint_, std::exchange(writing_->held, {}));
  for (const Batch* batch : {&*writing_, &open_}) {
    for (const Submission& submission : batch->submissions) explain_delay(submission);
  }
  return true;
}

void CommitQueue::declare_trouble(const std::string& reason, std::vector<Outgoing> oldest_held) {
  trouble_ = reason;
  move_append(open_.held, oldest_held);
  open_.held.clear();
  for (Outgoing& message : oldest_held) send_when_durable(std::move(message));
}

void CommitQueue::explain_delay(const Submission& submission) {
  pb::Reply reply;
  reply.set_interim(true);
  reply.mutable_status()->set_waits_for(last_complaint_);
  for (const Asker& asker : submission.askers) send_now(asker.answer(reply));
}

}  // namespace towline::core
