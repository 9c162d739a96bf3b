#include "sim/server_process.hpp"

#include "core/journal/records.hpp"
#include "core/server/inquiry.hpp"
#include "node/server_node.hpp"
#include "sim/task_files.hpp"

namespace towline::sim {
namespace {

constexpr std::uint32_t kStepsPerQuestion = 16;
constexpr std::uint32_t kQuestionsPerSurvey = 8;

core::ServerOptions options(Random& random) {
  core::ServerOptions options;
  options.info.set_uid("simsim");
  options.fleet = {kTuning, "/queues", random.next()};
  options.chunk_bytes = kTinyChunkBytes;
  return options;
}

}  // namespace

Disk::Disk(Timeline& timeline, Referee& referee)
    : timeline_(timeline), referee_(referee), synced_(core::journal::file_header()) {}

void Disk::write(std::string bytes) {
  unsynced_ = std::move(bytes);
  if (on_next_write) std::exchange(on_next_write, {})();
}

bool Disk::sync() {
  const std::string bytes = std::exchange(unsynced_, {});
  if (timeline_.now() < full_until) return false;
  keep(bytes);
  return true;
}

void Disk::crash() {
  const std::string bytes = std::exchange(unsynced_, {});
  if (bytes.empty()) return;
  timeline_.probe("crash during a write");
  if (!keeps_unsynced_writes || timeline_.now() < full_until) return;
  keep(timeline_.random.one_in(3) ? bytes : bytes.substr(0, timeline_.random.below(bytes.size())));
}

void Disk::keep(std::string_view bytes) {
  const std::string header = core::journal::file_header();
  const auto scan = core::journal::scan(
      header + std::string{bytes}, [&](pb::Fact fact) { referee_.on_durable(std::move(fact)); });
  require(scan && scan->damage.empty(), "a torn write was taken for damage");
  synced_ += bytes.substr(0, scan->end - header.size());
}

void Disk::compact() {
  synced_ = snapshot_of(replay(synced_));
  require_same(replay(synced_), referee_.durable(), "a snapshot");
  timeline_.probe("journal compacted");
}

ServerProcess::ServerProcess(Network& network, Disk& disk, Referee& referee, Providers providers)
    : Process(network, {}, &network.server_machine()),
      disk_(disk),
      referee_(referee),
      providers_(std::move(providers)),
      server_(now(), replay(disk.synced()), options(timeline.random)) {
  machine.listener = this;
  referee_.on_server_start();
}

void ServerProcess::ask(const pb::Request& request) {
  post([this, request] { server_.on_request(now(), {}, request); });
}

void ServerProcess::shut_down(core::Shutdown how) {
  post([this, how] { server_.shut_down(now(), how); });
}

void ServerProcess::hear_of_death(WorkerId worker) {
  post([this, worker] { server_.on_worker_dead(now(), worker); });
}

void ServerProcess::on_death(bool silently) {
  disk_.crash();
  if (silently) referee_.home().lose_power(timeline);
}

std::vector<std::string> ServerProcess::why(JobId job, std::optional<TaskId> task) {
  pb::Request::Why question;
  question.set_job(raw(job));
  if (task) question.set_task(raw(*task));
  const pb::Reply reply = server_.why(now(), question).value();
  std::vector<std::string> kinds;
  std::uint64_t explained = 0;
  for (const pb::Reason& reason : reply.reasons().reasons()) {
    kinds.push_back(reason.kind());
    if (reason.kind() != core::kNoReason) explained += reason.tasks();
  }
  const std::uint64_t waiting = !task ? reply.reasons().job().counts().waiting()
                                : reply.reasons().task().state() <= pb::ASSIGNED ? 1
                                                                                 : 0;
  require(explained >= waiting && std::ranges::count(kinds, core::kNoReason) == 0,
          "a task of job {} waits without a reason", raw(job));
  return kinds;
}

// Jobs and their tasks take turns, which leaves the run's chance alone.
void ServerProcess::ask_why() {
  const std::set<JobId>& jobs = state().unfinished_jobs();
  if (++steps_ % kStepsPerQuestion != 0 || jobs.empty()) return;
  const std::uint32_t turn = steps_ / kStepsPerQuestion;
  const core::Job& job =
      state().jobs().at(*std::next(jobs.begin(), static_cast<int>(turn % jobs.size())));
  for (const std::string& kind : why(job.id)) timeline.probes.insert("why: " + kind);
  why(job.id, job.id_at(job.first_from((std::uint64_t{turn} * 7) % job.next_id()).value()));
  if (turn % kQuestionsPerSurvey != 0) return;
  pb::Survey survey;
  survey.set_job(raw(job.id));
  survey.set_with_timeline(true);
  survey.set_with_card_days(true);
  require_true_to(state(), server_.survey(now(), survey).value().panorama());
}

void ServerProcess::step() {
  core::ServerEffects effects = node::step_server(now(), endpoint, server_);
  for (const Note& note : effects.notes) {
    timeline.trace("server: {}", note.text);
    if (note.text.contains("is benched")) timeline.probe("worker benched");
  }
  for (const core::Outgoing& outgoing : effects.send) referee_.on_server_sends(outgoing);
  if (effects.exit) return exit();
  ask_why();
  for (const core::ProviderCall& call : effects.calls) {
    providers_.batch(call, [this, call](const core::ProviderAnswer& answer) {
      post([this, call, answer] { server_.on_provider_answer(now(), call, answer); });
    });
  }
  for (const core::CloudCall& call : effects.cloud_calls) {
    providers_.cloud(call, [this, call](const core::CloudAnswer& answer) {
      post([this, call, answer] { server_.on_cloud_answer(now(), call, answer); });
    });
  }
  for (core::disk::Job& job : effects.disk) {
    referee_.home().start(
        timeline, std::move(job.work), [this] { return is_alive(); },
        [this, number = job.number](const core::disk::Answer& answer) {
          post([=, this] { server_.on_disk_done(now(), number, answer); });
        });
  }
  if (!effects.write) return;

  disk_.write(*std::move(effects.write));
  const Instant starts_at = std::max(timeline.now(), disk_.hung_until);
  timeline.at(starts_at + timeline.random.between(disk_.latency / 4, disk_.latency), [this] {
    if (!is_alive()) return;
    if (disk_.sync()) return post([this] { server_.on_written(now()); });
    timeline.probe("write refused");
    post([this] { server_.on_write_failed(now(), "the disk is full"); });
  });
}

}  // namespace towline::sim
