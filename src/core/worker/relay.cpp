#include "core/worker/relay.hpp"

#include "base/containers.hpp"
#include "base/limits.hpp"
#include "core/model/messages.hpp"

namespace towline::core {
namespace {

constexpr std::size_t kWindowBytes = 512 * limits::kKiB;
constexpr std::size_t kExitedBytes = 16 * limits::kMiB;
constexpr Duration kParkAfter = 500ms;
// A message for each short task would cost all three processes more than the task does.
constexpr Duration kLongestGathering = 5ms;
constexpr std::size_t kBytesPerMessage = 256 * limits::kKiB;

std::size_t weight_of(const pb::Piece& piece) { return piece.data().size() + 128; }

}  // namespace

bool Relay::on_output(const Attempt& attempt, pb::Piece::Kind kind, std::string data) {
  Stream& stream = streams_[attempt];
  if (stream.discarded) return true;
  push(attempt, stream, kind, std::move(data));
  stream.paused = stream.weight >= kWindowBytes;
  return !stream.paused;
}

void Relay::on_exit(Instant now, pb::Progress result) {
  const Attempt attempt = attempt_from(result.attempt());
  Stream* stream = find_in(streams_, attempt);
  if (stream == nullptr || stream->discarded) {
    streams_.erase(attempt);
    results_.push_back(std::move(result));
    return;
  }
  stream->result = std::move(result);
  push(attempt, *stream, pb::Piece::END, {});
  exited_weights_[attempt.job] += stream->weight;
  park_at_.set(attempt, now + kParkAfter);
}

std::set<JobId> Relay::full_jobs() const {
  std::set<JobId> jobs;
  for (const auto& [job, weight] : exited_weights_) {
    if (weight >= kExitedBytes) jobs.insert(job);
  }
  return jobs;
}

void Relay::on_receipts(const pb::Receipts& receipts) {
  for (const pb::Receipts::Receipt& receipt : receipts.receipts()) {
    const Attempt attempt = attempt_from(receipt.attempt());
    if (Stream* stream = find_in(streams_, attempt)) {
      drop_before(attempt, *stream, receipt.pieces());
    }
  }
}

// If the server turns out to want the task after all, it must run again, for its output's sake.
void Relay::discard(const Attempt& attempt) {
  Stream* stream = find_in(streams_, attempt);
  if (stream == nullptr) return;
  stream->discarded = true;
  if (stream->result) *stream->result->mutable_outcome() = make_outcome(pb::Outcome::STOPPED);
  drop_before(attempt, *stream, UINT64_MAX);
}

void Relay::push(const Attempt& attempt, Stream& stream, pb::Piece::Kind kind, std::string data) {
  pb::Piece& piece = stream.pieces.emplace_back();
  write_to(*piece.mutable_attempt(), attempt);
  piece.set_number(stream.received + stream.pieces.size() - 1);
  piece.set_kind(kind);
  piece.set_data(std::move(data));
  stream.weight += weight_of(piece);
  gathered_ += weight_of(piece);
  unsent_.insert(attempt);
}

void Relay::drop_before(const Attempt& attempt, Stream& stream, std::uint64_t number) {
  for (; stream.received < number && !stream.pieces.empty(); ++stream.received) {
    const std::size_t weight = weight_of(stream.pieces.front());
    stream.weight -= weight;
    if (stream.result) exited_weights_.at(attempt.job) -= weight;
    stream.pieces.pop_front();
    if (stream.sent > 0) --stream.sent;
  }
  if (stream.paused && stream.weight < kWindowBytes) {
    stream.paused = false;
    resumed_.push_back(attempt);
  }
  if (stream.sent == stream.pieces.size()) unsent_.erase(attempt);
  if (stream.result && stream.pieces.empty()) {
    results_.push_back(*std::move(stream.result));
    park_at_.erase(attempt);
    if (exited_weights_[attempt.job] == 0) exited_weights_.erase(attempt.job);
    streams_.erase(attempt);
  }
}

void Relay::rewind(Instant now, std::optional<JobId> job) {
  for (auto& [attempt, stream] : streams_) {
    if (stream.pieces.empty() || (job && attempt.job != *job)) continue;
    stream.sent = 0;
    if (stream.result) park_at_.set(attempt, now + kParkAfter);
    unsent_.insert(attempt);
  }
}

std::optional<pb::Output> Relay::take_unsent(Instant now, bool has_backlog) {
  if (unsent_.empty()) {
    send_at_.reset();
    gathered_ = 0;
    return std::nullopt;
  }
  send_at_ = send_at_.value_or(now + kLongestGathering);
  if (has_backlog && now < *send_at_ && gathered_ < kBytesPerMessage) return std::nullopt;
  pb::Output output;
  for (std::size_t bytes = 0; !unsent_.empty() && bytes < kBytesPerMessage;) {
    Stream& stream = streams_.at(*unsent_.begin());
    bytes += weight_of(*output.add_pieces() = stream.pieces.at(stream.sent++));
    if (stream.sent == stream.pieces.size()) unsent_.erase(unsent_.begin());
  }
  return output;
}

std::vector<Attempt> Relay::results_held() const {
  std::vector<Attempt> attempts;
  for (const auto& [attempt, stream] : streams_) {
    if (stream.result) attempts.push_back(attempt);
  }
  for (const pb::Progress& result : results_) attempts.push_back(attempt_from(result.attempt()));
  return attempts;
}

}  // namespace towline::core
