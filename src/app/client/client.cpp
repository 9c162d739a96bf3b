#include "app/client/client.hpp"

#include "app/client/wake.hpp"
#include "core/model/messages.hpp"
#include "io/log.hpp"
#include "io/system.hpp"
#include "node/roles.hpp"

namespace towline::app {
namespace {

// A background server may be in the middle of going to sleep or of waking.
constexpr Duration kWakingTimeout = 30s;
constexpr Duration kRestartTimeout = 2min;
constexpr Duration kTurnInterval = 250ms;

std::optional<Duration> expected_within(const host::ServerDir& dir, Wake wake) {
  return wake == Wake::if_asleep && has_background_run(dir) ? std::optional{kWakingTimeout}
                                                            : std::nullopt;
}

template <class Id>
void add_ids(google::protobuf::RepeatedField<std::uint32_t>& field, const std::vector<Id>& ids) {
  for (const Id id : ids) field.Add(raw(id));
}

}  // namespace

Client::Client(io::EventLoop& loop, const host::ServerDir& dir, Wake wake)
    : transport_(loop, make_locator(dir, node::kClientRole, wake)),
      uplink_(io::instant(), transport_.endpoint(), node::kClientDialOptions),
      caller_(expected_within(dir, wake)) {}

Client::~Client() { transport_.close(); }

Result<pb::Reply> Client::call(pb::Request request, Duration patience) {
  caller_.call(io::instant(), std::move(request), patience);
  while (true) {
    node::Answers answers = node::step_client(io::instant(), uplink_, caller_);
    for (const pb::Reply& reply : answers.interim) {
      io::log(Level::warn, "Still waiting, because {}", reply.status().waits_for());
    }
    if (answers.final) return *std::move(answers.final);
    transport_.wait(caller_.next_deadline());
  }
}

Result<pb::ServerInfo> Client::describe_server() {
  pb::Request request;
  request.mutable_describe();
  return TRY(call(request)).server();
}

Result<> Client::stop_server() {
  pb::Request request;
  request.mutable_shutdown();
  TRY(call(request));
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

Result<JobId> Client::submit(pb::JobSpec spec) {
  pb::Request request;
  if (spec.token() == 0) spec.set_token(raw(make_token()));
  *request.mutable_submit() = std::move(spec);
  return JobId{TRY(call(std::move(request), kRestartTimeout)).submitted()};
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

Result<> Client::for_each_task(pb::Request::ListTasks request,
                               const std::function<Result<>(const pb::TaskInfo&)>& visit) {
  pb::Request wrapped;
  *wrapped.mutable_list_tasks() = std::move(request);
  while (true) {
    const pb::Reply page = TRY(call(wrapped));
    for (const pb::TaskInfo& task : page.tasks().tasks()) TRY(visit(task));
    if (!page.has_next()) return {};
    wrapped.mutable_list_tasks()->set_from(page.next());
  }
}

Result<std::vector<pb::WorkerInfo>> Client::list_workers(const pb::Selector& workers,
                                                         Duration patience) {
  pb::Request request;
  *request.mutable_list_workers()->mutable_workers() = workers;
  std::vector<pb::WorkerInfo> list;
  while (true) {
    const pb::Reply page = TRY(call(request, patience));
    list.insert(list.end(), page.workers().workers().begin(), page.workers().workers().end());
    if (!page.has_next()) return list;
    request.mutable_list_workers()->set_from(page.next());
  }
}

Result<Client::Counts> Client::change(pb::Request request, std::size_t ids) {
  const pb::Reply reply = TRY(call(std::move(request)));
  Counts counts{reply.changed().counts().begin(), reply.changed().counts().end()};
  counts.resize(ids);
  return counts;
}

Result<Client::Counts> Client::cancel(const std::vector<JobId>& jobs, const std::string& reason) {
  pb::Request request;
  add_ids(*request.mutable_cancel()->mutable_jobs(), jobs);
  request.mutable_cancel()->set_reason(reason);
  return change(std::move(request), jobs.size());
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
  add_ids(*request.mutable_forget()->mutable_jobs(), jobs);
  return change(std::move(request), jobs.size());
}

Result<Client::Counts> Client::stop_workers(const std::vector<WorkerId>& workers) {
  pb::Request request;
  add_ids(*request.mutable_stop_workers()->mutable_workers(), workers);
  return change(std::move(request), workers.size());
}

Result<pb::Reply::Status> Client::watch(const std::vector<JobId>& jobs, const Watcher& watcher) {
  pb::Request request;
  add_ids(*request.mutable_watch()->mutable_jobs(), jobs);
  request.mutable_watch()->set_follow_output(watcher.on_output != nullptr);
  caller_.call(io::instant(), std::move(request), kPatient);

  pb::Reply::Status status;
  while (true) {
    node::Answers answers = node::step_client(io::instant(), uplink_, caller_);
    for (pb::Reply& reply : answers.interim) {
      if (reply.has_output() && watcher.on_output) {
        watcher.on_output(std::move(*reply.mutable_output()));
      }
      if (reply.has_status()) status = reply.status();
      if (reply.has_status() && watcher.on_status) watcher.on_status(status);
    }
    if (answers.final) return TRY(*std::move(answers.final)).status();
    if (watcher.on_turn && !watcher.on_turn()) return status;
    transport_.wait(earliest(
        {caller_.next_deadline(), watcher.on_turn ? io::instant() + kTurnInterval : Deadline{}}));
  }
}

void Client::pause(Duration span) {
  for (const Instant end = io::instant() + span; io::instant() < end;) {
    node::step_client(io::instant(), uplink_, caller_);
    transport_.wait(end);
  }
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
