#include "core/worker/streamer.hpp"

#include <algorithm>

#include "base/containers.hpp"
#include "base/limits.hpp"
#include "core/model/messages.hpp"

namespace towline::core {
namespace {

constexpr std::size_t kBacklogBytes = 4 * limits::kMiB;
// Less than this waits a moment for more, unless a result waits for it.
constexpr std::size_t kWorthWritingBytes = 256 * limits::kKiB;
constexpr Duration kLongestHold = 100ms;
constexpr Duration kParkFileAfter = 500ms;

}  // namespace

void Streamer::push(Outlet& outlet, const Attempt& attempt, stream::Kind kind, std::string data) {
  outlet.weight += data.size() + 256;
  outlet.backlog.push_back({attempt, kind, {}, std::move(data)});
}

void Streamer::on_start(const Attempt& attempt, const std::string& directory) {
  streams_[attempt] = {directory};
  Outlet& outlet = outlets_[directory];
  outlet.attempts.insert(attempt);
  outlet.jobs.insert(attempt.job);
  push(outlet, attempt, stream::Kind::begin);
}

bool Streamer::on_output(const Attempt& attempt, pb::Piece::Kind kind, std::string data) {
  const Stream& stream = streams_.at(attempt);
  if (stream.loss) return true;
  Outlet& outlet = outlets_.at(stream.directory);
  push(outlet, attempt, kind == pb::Piece::OUT ? stream::Kind::out : stream::Kind::err,
       std::move(data));
  if (outlet.weight < kBacklogBytes) return true;
  outlet.paused.insert(attempt);
  return false;
}

void Streamer::on_exit(Instant now, pb::Progress result) {
  const Attempt attempt = attempt_from(result.attempt());
  Stream* stream = find_in(streams_, attempt);
  if (stream == nullptr) return results_.push_back(std::move(result));
  stream->result = std::move(result);
  if (stream->loss) return finish(attempt);
  Outlet& outlet = outlets_.at(stream->directory);
  push(outlet, attempt, stream::Kind::end);
  outlet.ending.push_back(attempt);
  park_at_.set(attempt, now + kParkFileAfter);
}

void Streamer::abandon(const Attempt& attempt) {
  if (const auto stream = streams_.extract(attempt)) {
    outlets_.at(stream.mapped().directory).attempts.erase(attempt);
    park_at_.erase(attempt);
  }
}

void Streamer::hurry(const Attempt& attempt) {
  Stream* stream = find_in(streams_, attempt);
  if (stream == nullptr || !stream->result) return;
  *stream->result->mutable_outcome() = make_outcome(pb::Outcome::STOPPED);
  finish(attempt);
}

void Streamer::finish(const Attempt& attempt) {
  Stream* stream = find_in(streams_, attempt);
  if (stream == nullptr || !stream->result) return;
  pb::Progress& result = results_.emplace_back(*std::move(stream->result));
  if (stream->loss && result.outcome().kind() != pb::Outcome::STOPPED) {
    *result.mutable_outcome() = make_outcome(pb::Outcome::OUTPUT_LOST, 0, *stream->loss);
  }
  abandon(attempt);
}

void Streamer::empty_backlog(Outlet& outlet) {
  outlet.backlog.clear();
  outlet.ending.clear();
  outlet.stamped = 0;
  outlet.weight = 0;
  outlet.write_at.reset();
  resumed_.insert(resumed_.end(), outlet.paused.begin(), outlet.paused.end());
  outlet.paused.clear();
}

std::vector<StreamWrite> Streamer::take_writes(Now now, const std::string& server_uid) {
  std::vector<StreamWrite> writes;
  for (auto& [directory, outlet] : outlets_) {
    if (outlet.backlog.empty()) continue;
    for (; outlet.stamped < outlet.backlog.size(); ++outlet.stamped) {
      outlet.backlog[outlet.stamped].time = now.wall;
    }
    outlet.write_at = outlet.write_at.value_or(now.instant + kLongestHold);
    const bool is_wanted = !outlet.ending.empty() || outlet.weight >= kWorthWritingBytes ||
                           is_due(outlet.write_at, now.instant);
    if (outlet.is_writing || !is_wanted) continue;
    outlet.is_writing = true;
    outlet.ended = outlet.ending;
    writes.push_back({directory, server_uid, std::move(outlet.backlog), !outlet.ended.empty()});
    empty_backlog(outlet);
  }
  std::erase_if(outlets_, [](const auto& entry) {
    const Outlet& outlet = entry.second;
    return !outlet.is_writing && outlet.backlog.empty() && outlet.attempts.empty();
  });
  return writes;
}

std::vector<Attempt> Streamer::on_written(const std::string& directory, const Result<>& written) {
  Outlet& outlet = outlets_.at(directory);
  outlet.is_writing = false;
  std::vector<Attempt> ended = std::exchange(outlet.ended, {});
  std::vector<Attempt> doomed;
  if (!written) {
    // A failed sync may have lost what was written earlier, so no open stream can be trusted.
    ended.clear();
    for (const Attempt& attempt : outlet.attempts) {
      Stream& stream = streams_.at(attempt);
      stream.loss = stream.loss.value_or(written.error().message);
      (stream.result ? ended : doomed).push_back(attempt);
    }
    empty_backlog(outlet);
  }
  for (const Attempt& attempt : ended) finish(attempt);
  return doomed;
}

std::vector<Attempt> Streamer::results_held() const {
  std::vector<Attempt> attempts;
  for (const auto& [attempt, stream] : streams_) {
    if (stream.result) attempts.push_back(attempt);
  }
  for (const pb::Progress& result : results_) attempts.push_back(attempt_from(result.attempt()));
  return attempts;
}

bool Streamer::has_written_all() const {
  return std::ranges::none_of(outlets_, [](const auto& entry) {
    return entry.second.is_writing || !entry.second.backlog.empty();
  });
}

void Streamer::park_again(Instant now) {
  for (const auto& [attempt, stream] : streams_) {
    if (stream.result) park_at_.set(attempt, now + kParkFileAfter);
  }
}

Deadline Streamer::next_write() const {
  Deadline next;
  for (const auto& [directory, outlet] : outlets_) {
    if (!outlet.is_writing) next = earliest({next, outlet.write_at});
  }
  return next;
}

std::set<JobId> Streamer::full_jobs() const {
  std::set<JobId> jobs;
  for (const auto& [directory, outlet] : outlets_) {
    if (outlet.weight >= kBacklogBytes) jobs.insert(outlet.jobs.begin(), outlet.jobs.end());
  }
  return jobs;
}

}  // namespace towline::core
