#include "app/dashboard/source.hpp"

#include <fcntl.h>

#include "app/client/client.hpp"
#include "base/text.hpp"
#include "core/journal/records.hpp"
#include "core/survey/survey.hpp"
#include "io/files.hpp"
#include "io/log.hpp"
#include "io/system.hpp"

namespace towline::app {
namespace {

constexpr Duration kLongestSurvey = 4s;
constexpr Duration kSurveyPatience = 1s;

class ServerSource : public Source {
 public:
  ServerSource(io::EventLoop& loop, host::ServerDir dir) : loop_(loop), dir_(std::move(dir)) {}

  Result<pb::Reply> ask(const pb::Survey& survey) {
    pb::Request request;
    *request.mutable_survey() = survey;
    return client().call(std::move(request), kSurveyPatience);
  }

  Surveyed survey(const pb::Survey& request, const std::function<bool()>& is_wanted) override {
    const Instant deadline = io::instant() + kLongestSurvey;
    bool has_given_up = false;
    client().heed([&]() -> Result<> {
      has_given_up = io::instant() >= deadline || !is_wanted();
      return has_given_up ? fail("the server does not answer") : Result<>{};
    });
    Result<pb::Reply> reply = ask(request);
    client().heed(nullptr);
    if (reply) return std::move(*reply->mutable_panorama());
    const bool is_outage = has_given_up || client().outage();
    if (client().outage()) client_.reset();  // The next server may be of another run.
    return std::unexpected(NoPanorama{reply.error().message, is_outage});
  }

  void wait(Deadline deadline) override {
    client_ ? client_->wait(deadline) : loop_.wait(deadline);
  }
  [[nodiscard]] bool is_live() const override { return true; }

 private:
  Client& client() { return client_ ? *client_ : client_.emplace(loop_, dir_, Wake::if_asleep); }

  io::EventLoop& loop_;
  host::ServerDir dir_;
  std::optional<Client> client_;
};

class RecordingSource : public Source {
 public:
  RecordingSource(io::EventLoop& loop, Recording recording)
      : loop_(loop), recording_(std::move(recording)) {}

  Surveyed survey(const pb::Survey& request, const std::function<bool()>& /*is_wanted*/) override {
    auto panorama = core::survey(recording_.state, recording_.end, request,
                                 [](WorkerId /*worker*/) { return true; });
    if (!panorama) return std::unexpected(NoPanorama{panorama.error().message});
    return *std::move(panorama);
  }

  void wait(Deadline deadline) override { loop_.wait(deadline); }
  [[nodiscard]] bool is_live() const override { return false; }

 private:
  io::EventLoop& loop_;
  Recording recording_;
};

// The facts of a snapshot have no time of their own.
WallTime latest_time_in(const core::State& state) {
  WallTime latest = state.started_at();
  for (const auto& [id, job] : state.jobs()) {
    latest = std::max({latest, job.submitted_at, job.last_ended_at});
  }
  for (const auto& [id, worker] : state.workers()) {
    latest = std::max({latest, worker.joined_at, worker.left_at});
  }
  return latest;
}

}  // namespace

Result<std::unique_ptr<Source>> watch_server(io::EventLoop& loop, const host::ServerDir& dir) {
  auto source = std::make_unique<ServerSource>(loop, dir);
  TRY(source->ask({}));
  return source;
}

Result<Recording> Recording::read(const std::string& path) {
  Recording recording;
  core::journal::Reader reader;
  const auto apply = [&](pb::Fact fact) {
    recording.end = std::max(recording.end, from_unix_ns(fact.time()));
    recording.state.apply(std::move(fact));
  };
  TRY(io::read_in_pieces(
      TRY(io::open_file(path, O_RDONLY)), path, [&](std::string_view piece) -> Result<> {
        const Result<> read = reader.add(piece, apply);
        return read ? read : fail("cannot read {}: {}", path, read.error().message);
      }));
  if (recording.state.server_uid().empty() && recording.end == WallTime{}) {
    return fail("{} holds no run; `towline server info` shows where a server's journal is", path);
  }
  if (reader.damaged_bytes() > 0) {
    io::log(Level::warn, "{} is damaged: what happened in {} is missing", path,
            counted(reader.damaged_bytes(), "byte"));
  }
  recording.end = std::max(recording.end, latest_time_in(recording.state));
  return recording;
}

std::unique_ptr<Source> watch_recording(io::EventLoop& loop, Recording recording) {
  return std::make_unique<RecordingSource>(loop, std::move(recording));
}

}  // namespace towline::app
