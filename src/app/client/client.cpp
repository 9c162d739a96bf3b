#include "app/client/client.hpp"

#include "app/client/wake.hpp"
#include "base/limits.hpp"
#include "core/client/submitting.hpp"
#include "core/model/messages.hpp"
#include "io/log.hpp"
#include "io/system.hpp"
#include "link/net/transport.hpp"
#include "node/roles.hpp"

namespace towline::app {
namespace {

// A background server may be in the middle of going to sleep or of waking.
constexpr Duration kWakingTimeout = 30s;
constexpr Duration kRestartTimeout = 2min;
constexpr Duration kTurnInterval = 250ms;
// So that no step of the server is long.
constexpr int kIdsPerChange = 20;

std::optional<Duration> expected_within(const host::ServerDir& dir, Wake wake) {
  return wake == Wake::if_asleep && has_background_run(dir) ? std::optional{kWakingTimeout}
                                                            : std::nullopt;
}

}  // namespace

Client::Client(io::EventLoop& loop, const host::ServerDir& dir, Wake wake)
    : dir_(dir),
      transport_(std::make_unique<link::Transport>(
          loop, link::TransportOptions{.locate = make_locator(dir, node::kClientRole, wake)})),
      uplink_(io::instant(), transport_->endpoint(), node::kClientDialOptions),
      caller_(expected_within(dir, wake)) {}

Client::~Client() { transport_->close(); }

Result<pb::Reply> Client::call(pb::Request request, Duration patience) {
  return follow(std::move(request), patience, [](const pb::Reply* /*interim*/) {});
}

Result<pb::Reply> Client::follow(pb::Request request, Duration patience,
                                 const std::function<void(const pb::Reply*)>& on_turn) {
  if (is_patient_) patience = std::max(patience, kPatient);
  caller_.call(io::instant(), std::move(request), patience);
  for (bool has_warned = false;;) {
    node::Answers answers = node::step_client(io::instant(), uplink_, caller_);
    if (const auto& trouble = caller_.disk_trouble(); trouble && !std::exchange(has_warned, true)) {
      io::log(Level::warn, "Still trying: {}", *trouble);
    }
    for (const pb::Reply& reply : answers.interim) {
      if (reply.has_status()) {
        io::log(Level::warn, "Still waiting, because {}", reply.status().waits_for());
      }
      if (!answers.final) on_turn(&reply);
    }
    if (answers.final) {
      if (*answers.final) return *std::move(answers.final);
      return std::unexpected(with_remedy(answers.final->error()));
    }
    on_turn(nullptr);
    if (interruption_) TRY(interruption_());
    transport_->wait(earliest({caller_.next_deadline(), io::instant() + kTurnInterval}));
  }
}

// Who has only a lease key cannot start the server.
Error Client::with_remedy(Error error) const {
  if (!outage() || outage()->kind != core::Outage::Kind::absent) return error;
  const auto access = host::read_access_file(dir_.run_to_join().access_file());
  if (!access || access->client) return error;
  return {"no server is running; ask whoever gave you its lease key to start it"};
}

Result<pb::ServerInfo> Client::describe_server() {
  pb::Request request;
  request.mutable_describe();
  return TRY(call(request)).server();
}

Result<> Client::stop_server() {
  pb::Request request;
  request.mutable_shutdown();
  const pb::Reply reply = TRY(call(request));
  if (!reply.warning().empty()) io::log(Level::warn, "{}", reply.warning());
  return {};
}

Result<> Client::send_to_sleep() {
  pb::Request request;
  request.mutable_shutdown()->set_how(pb::Request::Shutdown::SLEEP);
  TRY(call(request));
  return {};
}

Result<> Client::restart_server() {
  pb::Request request;
  request.mutable_shutdown()->set_how(pb::Request::Shutdown::RESTART);
  TRY(call(request));
  request.mutable_describe();
  TRY(call(request, kRestartTimeout));
  return {};
}

Result<> Client::dump_server(const std::string& path) {
  pb::Request request;
  request.set_debug_dump(path);
  TRY(call(request));
  return {};
}

Result<Submitted> Client::submit(Submission submission) {
  pb::JobSpec& spec = submission.spec;
  if (spec.token() == 0) spec.set_token(raw(make_token()));
  TRY(submission.graph.for_each_part([&](pb::Part part) { return stage(std::move(part), spec); }));
  if (spec.entries().size() > limits::kPartBytes) {
    // A server that knows no parts takes the entries whole.
    const Result<> staged = stage_entries(spec);
    if (!staged && !core::is_from_an_old_server(staged.error())) {
      return std::unexpected(staged.error());
    }
  }
  pb::Request request = core::submit_request(
      std::move(spec),
      {.has_terms = submission.graph.has_terms(), .has_policy = submission.graph.has_policy()});
  request.set_keeps_notices(submission.keeps_notices);
  const pb::Reply reply = TRY(call(std::move(request), kRestartTimeout));
  return Submitted{JobId{reply.submitted()}, reply.warning()};
}

Result<std::uint64_t> Client::steer(pb::Request::Steer order) {
  constexpr Duration kAskingInterval = 100ms;
  pb::Request request;
  *request.mutable_steer() = std::move(order);
  for (std::string told;; pause(kAskingInterval)) {
    const pb::Reply reply = TRY(call(request));
    const bool is_news = std::exchange(told, reply.warning()) != reply.warning();
    if (is_news && !told.empty()) io::log(Level::warn, "{}", told);
    if (reply.changed().counts_size() > 0) return reply.changed().counts(0);
  }
}

Result<pb::Reply::Reasons> Client::why(JobId job, std::optional<std::uint32_t> task) {
  pb::Request request;
  request.mutable_why()->set_job(raw(job));
  if (task) request.mutable_why()->set_task(*task);
  return TRY(call(std::move(request))).reasons();
}

Result<> Client::stage(pb::Part part, pb::JobSpec& spec) {
  part.set_token(spec.token());
  part.set_number(spec.parts());
  pb::Request request;
  *request.mutable_stage() = std::move(part);
  TRY(call(std::move(request), kRestartTimeout));
  spec.set_parts(spec.parts() + 1);
  return {};
}

Result<> Client::stage_entries(pb::JobSpec& spec) {
  for (std::string_view rest = spec.entries(); !rest.empty();) {
    const std::size_t last = rest.find('\0', std::min(rest.size(), limits::kPartBytes) - 1);
    pb::Part part;
    part.set_entries(std::string{rest.substr(0, std::min(last, rest.size()) + 1)});
    rest.remove_prefix(part.entries().size());
    TRY(stage(std::move(part), spec));
  }
  spec.clear_entries();
  return {};
}

Result<JobList> Client::list_jobs(const pb::Selector& jobs, bool details) {
  pb::Request request;
  *request.mutable_list_jobs()->mutable_jobs() = jobs;
  request.mutable_list_jobs()->set_details(details);
  JobList list;
  while (true) {
    const pb::Reply page = TRY(call(request));
    list.jobs.insert(list.jobs.end(), page.jobs().jobs().begin(), page.jobs().jobs().end());
    list.server_uid = page.jobs().server_uid();
    if (!page.has_next()) return list;
    request.mutable_list_jobs()->set_from(page.next());
  }
}

Result<std::vector<pb::SubmitInfo>> Client::list_submits(JobId job) {
  pb::Request request;
  request.mutable_list_submits()->set_job(raw(job));
  std::vector<pb::SubmitInfo> list;
  while (true) {
    const pb::Reply page = TRY(call(request));
    list.insert(list.end(), page.submits().submits().begin(), page.submits().submits().end());
    if (!page.has_next()) return list;
    request.mutable_list_submits()->set_from(page.next());
  }
}

Result<> Client::for_each_page(pb::Request::ListTasks request,
                               const std::function<Result<>(const pb::Reply::Tasks&)>& visit) {
  pb::Request wrapped;
  *wrapped.mutable_list_tasks() = std::move(request);
  while (true) {
    const pb::Reply page = TRY(call(wrapped));
    TRY(visit(page.tasks()));
    if (!page.has_next()) return {};
    wrapped.mutable_list_tasks()->set_from(page.next());
  }
}

Result<std::vector<pb::WorkerInfo>> Client::list_workers(const pb::Selector& workers,
                                                         Duration patience) {
  pb::Request request;
  *request.mutable_list_workers()->mutable_workers() = workers;
  return fetch_workers(std::move(request), patience);
}

Result<std::vector<pb::WorkerInfo>> Client::list_present_workers(Duration patience) {
  pb::Request request;
  request.mutable_list_workers()->mutable_workers()->set_kind(pb::Selector::ALL);
  request.mutable_list_workers()->set_skips_former(true);
  auto workers = TRY(fetch_workers(std::move(request), patience));
  std::erase_if(workers, [](const pb::WorkerInfo& worker) { return worker.has_departure(); });
  return workers;
}

Result<std::vector<pb::WorkerInfo>> Client::fetch_workers(pb::Request request, Duration patience) {
  std::vector<pb::WorkerInfo> list;
  while (true) {
    const pb::Reply page = TRY(call(request, patience));
    list.insert(list.end(), page.workers().workers().begin(), page.workers().workers().end());
    if (!page.has_next()) return list;
    request.mutable_list_workers()->set_from(page.next());
  }
}

template <class Id>
Result<Client::Counts> Client::change(const pb::Request& request,
                                      google::protobuf::RepeatedField<std::uint32_t>& field,
                                      const std::vector<Id>& ids) {
  Counts counts;
  auto next = ids.begin();
  do {
    field.Clear();
    while (next != ids.end() && field.size() < kIdsPerChange) field.Add(raw(*next++));
    const pb::Reply reply = TRY(call(request));
    counts.insert(counts.end(), reply.changed().counts().begin(), reply.changed().counts().end());
    counts.resize(static_cast<std::size_t>(next - ids.begin()));
  } while (next != ids.end());
  return counts;
}

Result<Client::Counts> Client::cancel(const std::vector<JobId>& jobs, const std::string& reason) {
  pb::Request request;
  request.mutable_cancel()->set_reason(reason);
  return change(request, *request.mutable_cancel()->mutable_jobs(), jobs);
}

Result<> Client::cancel(Token job, const std::string& reason) {
  pb::Request request;
  request.mutable_cancel()->set_token(raw(job));
  request.mutable_cancel()->set_reason(reason);
  TRY(call(request));
  return {};
}

Result<Client::Counts> Client::forget(const std::vector<JobId>& jobs) {
  pb::Request request;
  return change(request, *request.mutable_forget()->mutable_jobs(), jobs);
}

Result<Client::Counts> Client::close(const std::vector<JobId>& jobs) {
  pb::Request request;
  return change(request, *request.mutable_close()->mutable_jobs(), jobs);
}

Result<Client::Counts> Client::stop_workers(const std::vector<WorkerId>& workers) {
  pb::Request request;
  return change(request, *request.mutable_stop_workers()->mutable_workers(), workers);
}

Result<pb::Reply::Status> Client::watch(const std::vector<JobId>& jobs, const Watcher& watcher) {
  pb::Request request;
  pb::Request::Watch& watch = *request.mutable_watch();
  for (const JobId job : jobs) watch.add_jobs(raw(job));
  watch.set_follow_output(watcher.on_output != nullptr);
  watch.set_with_notices(watcher.on_notice != nullptr);
  watch.set_without_close(watcher.without_close);
  caller_.call(io::instant(), std::move(request), kPatient);

  pb::Reply::Status status;
  while (true) {
    node::Answers answers = node::step_client(io::instant(), uplink_, caller_);
    for (pb::Reply& reply : answers.interim) {
      if (reply.has_output() && watcher.on_output) {
        watcher.on_output(std::move(*reply.mutable_output()));
      }
      if (reply.has_notice() && watcher.on_notice) watcher.on_notice(reply.notice());
      if (reply.has_status()) status = reply.status();
      if (reply.has_status() && watcher.on_status) watcher.on_status(status);
    }
    if (answers.final) return TRY(*std::move(answers.final)).status();
    if (watcher.on_turn && !watcher.on_turn()) return status;
    if (interruption_) TRY(interruption_());
    transport_->wait(
        earliest({caller_.next_deadline(),
                  watcher.on_turn || interruption_ ? io::instant() + kTurnInterval : Deadline{}}));
  }
}

void Client::pause(Duration span) {
  for (const Instant end = io::instant() + span; io::instant() < end;) wait(end);
}

void Client::wait(Deadline deadline) {
  node::step_client(io::instant(), uplink_, caller_);
  transport_->wait(deadline);
}

Token make_token() { return Token{io::random_number() | 1U}; }

pb::Selector select_all() {
  pb::Selector selector;
  selector.set_kind(pb::Selector::ALL);
  return selector;
}

pb::Selector select_ids(const IdSet& ids) {
  pb::Selector selector;
  core::write_to(*selector.mutable_ids(), ids);
  return selector;
}

pb::Selector select_id(std::uint32_t id) {
  IdSet ids;
  ids.append(id);
  return select_ids(ids);
}

}  // namespace towline::app
