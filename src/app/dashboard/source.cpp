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
    panorama->mutable_census()->set_trouble(recording_.damage);
    return *std::move(panorama);
  }

  void wait(Deadline deadline) override { loop_.wait(deadline); }
  [[nodiscard]] bool is_live() const override { return false; }

 private:
  io::EventLoop& loop_;
  Recording recording_;
};

std::string journal_at(const std::string& place) {
  const host::RunDir run = host::ServerDir{place}.newest_run().value_or(host::RunDir{place});
  return io::exists(run.journal()) ? run.journal() : place;
}

// A snapshot without a chronicle does not say when it was made.
WallTime latest_time_in(const core::State& state) {
  WallTime latest = state.chronicle().until;
  for (const auto& [id, job] : state.jobs()) {
    latest = std::max({latest, job.submitted_at, job.last_ended_at});
  }
  for (const core::Stint* worker : state.stints()) {
    latest = std::max({latest, worker->joined_at, worker->left_at});
  }
  return latest;
}

}  // namespace

Result<std::unique_ptr<Source>> watch_server(io::EventLoop& loop, const host::ServerDir& dir) {
  auto source = std::make_unique<ServerSource>(loop, dir);
  TRY(source->ask({}));
  return source;
}

Result<Recording> Recording::read(const std::string& place) {
  const std::string path = journal_at(place);
  Recording recording;
  core::journal::Reader reader;
  const auto apply = [&](pb::Fact fact) { recording.state.apply(std::move(fact)); };
  TRY(io::read_in_pieces(
      TRY(io::open_file(path, O_RDONLY)), path, [&](std::string_view piece) -> Result<> {
        const Result<> read = reader.add(piece, apply);
        return read ? read : fail("cannot read {}: {}", path, read.error().message);
      }));
  recording.end = latest_time_in(recording.state);
  if (recording.end == WallTime{}) {
    return fail("{} holds no run; `towline server info` shows where a server's journal is", path);
  }
  if (reader.damaged_bytes() > 0) {
    recording.damage = fmt::format("The journal is damaged in {}, so any figure may be wrong",
                                   counted(reader.damaged_bytes(), "byte"));
    io::log(Level::warn, "{}", recording.damage);
  }
  return recording;
}

std::unique_ptr<Source> watch_recording(io::EventLoop& loop, Recording recording) {
  return std::make_unique<RecordingSource>(loop, std::move(recording));
}

}  // namespace towline::app
