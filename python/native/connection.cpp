#include "connection.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "app/cli/input/task_defaults.hpp"
#include "app/cli/views/policy_wording.hpp"
#include "app/client/wake.hpp"
#include "base/limits.hpp"
#include "core/model/messages.hpp"
#include "core/model/placeholders.hpp"
#include "core/model/spec.hpp"
#include "core/model/summaries.hpp"
#include "io/system.hpp"

namespace towline::python {
namespace {

using app::Client;
using Ids = std::vector<std::uint32_t>;

// Taking the GIL can mean a wait of milliseconds.
constexpr Duration kSignalInterval = 50ms;

nb::tuple submit(Connection& connection, app::Submission submission) {
  value_of(core::validate(submission.spec));
  const app::Submitted submitted =
      connection.ask([&](Client& client) { return client.submit(std::move(submission)); });
  return nb::make_tuple(raw(submitted.job), to_python(submitted.warning));
}

nb::tuple submit_graph(Connection& connection, core::Graph& graph, const std::string& name,
                       std::optional<std::uint32_t> max_fails, const nb::bytes& submit_dir) {
  if (const auto linked = graph.link(); !linked) throw Refusal{linked.error().message};
  pb::JobSpec spec;
  spec.set_name(name);
  spec.set_is_graph(true);
  if (max_fails) spec.set_max_fails(*max_fails);
  spec.mutable_task()->set_submit_dir(from_python(submit_dir));
  app::fill_in_paths(*spec.mutable_task(), pb::Sink::FILE);
  if (connection.has_background_server()) app::pass_on_environment(*spec.mutable_task(), true);
  return submit(connection, {std::move(spec), std::exchange(graph, {})});
}

nb::tuple open_job(Connection& connection, const std::string& name, std::uint32_t max_running) {
  pb::JobSpec spec;
  spec.set_name(name);
  spec.set_max_running(max_running);
  app::pass_on_environment(*spec.mutable_task(), false);
  spec.set_opens(true);
  return submit(connection, {std::move(spec)});
}

void prepare_calls(const Connection& connection, pb::TaskSpec& task, const nb::bytes& submit_dir) {
  task.set_submit_dir(from_python(submit_dir));
  task.mutable_policy()->set_is_call(true);
  task.set_program_arg(UINT32_MAX);  // An interpreter under the submit directory is not sent along.
  app::fill_in_paths(task, pb::Sink::RELAY);
  app::pass_on_environment(task, connection.has_background_server());
  task.clear_submitter_env();  // The job has it.
}

nb::tuple submit_calls(Connection& connection, std::uint32_t job, const pb::TaskSpec& task,
                       const nb::bytes& function, const std::vector<std::string>& files,
                       std::uint32_t first_id, const nb::bytes& entries) {
  pb::JobSpec spec;
  spec.set_into_job(job);
  *spec.mutable_task() = task;
  spec.mutable_task()->set_input(from_python(function));
  spec.mutable_task()->mutable_inputs()->Add(files.begin(), files.end());
  spec.set_entries(from_python(entries));
  pb::IdRange& ids = *spec.add_ids();
  ids.set_first(first_id);
  ids.set_last(first_id + static_cast<std::uint32_t>(std::ranges::count(spec.entries(), '\0')) - 1);
  ids.set_step(1);
  return submit(connection, {std::move(spec)});
}

bool wait(Connection& connection, const Ids& ids, const nb::callable& on_progress) {
  std::vector<JobId> jobs(ids.size());
  std::ranges::transform(ids, jobs.begin(), [](std::uint32_t id) { return JobId{id}; });
  const auto on_status = [&](const pb::Reply::Status& status) {
    const WithGil gil;
    const pb::TaskCounts& counts = status.counts();
    on_progress(core::total(counts) - core::unfinished(counts), counts.failed(),
                core::total(counts));
  };
  const auto status =
      connection.ask([&](Client& client) { return client.watch(jobs, {.on_status = on_status}); });
  if (status.unknown_jobs() > 0) throw Refusal{"the server does not know a job; was it forgotten?"};
  return status.counts().finished() == core::total(status.counts());
}

// Calls `visit` with the GIL.
void for_each_task(Connection& connection, const pb::Request::ListTasks& request,
                   const std::function<void(const pb::TaskInfo&, const pb::Reply::Tasks&)>& visit) {
  connection.ask([&](Client& client) {
    return client.for_each_page(request, [&](const pb::Reply::Tasks& page) {
      const WithGil gil;
      for (const pb::TaskInfo& task : page.tasks()) visit(task, page);
      return Result<>{};
    });
  });
}

nb::list failed_tasks(Connection& connection, std::uint32_t job) {
  const std::string uid =
      connection.ask([](Client& client) { return client.describe_server(); }).uid();
  pb::Request::ListTasks request;
  request.set_job(job);
  *request.mutable_tasks() = app::select_all();
  request.add_states(pb::FAILED);
  request.set_with_specs(true);
  nb::list failed;
  for_each_task(connection, request, [&](const pb::TaskInfo& task, const pb::Reply::Tasks& page) {
    const pb::TaskSpec& spec = page.specs().at(static_cast<int>(task.spec()));
    const core::TaskText text{spec, {JobId{job}, TaskId{task.id()}, task.instance()}, uid};
    failed.append(nb::make_tuple(task.id(), to_python(core::explain(task.failure())),
                                 to_python(text.cwd()), to_python(text.sink(spec.out()).path()),
                                 to_python(text.sink(spec.err()).path())));
  });
  return failed;
}

nb::list lost_calls(Connection& connection, std::uint32_t job, std::uint32_t first_id) {
  pb::Request::ListTasks request;
  request.set_job(job);
  *request.mutable_tasks() = app::select_all();
  request.set_from(first_id);
  for (const pb::TaskState state : {pb::FAILED, pb::CANCELED, pb::ABORTED}) {
    request.add_states(state);
  }
  nb::list lost;
  for_each_task(connection, request,
                [&](const pb::TaskInfo& task, const pb::Reply::Tasks& /*page*/) {
                  const std::string cause = task.state() == pb::FAILED
                                                ? std::string{app::name_of(task.failure().kind())}
                                                : "canceled";
                  lost.append(nb::make_tuple(task.id(), task.instance(), cause,
                                             to_python(core::explain(task.failure()))));
                });
  return lost;
}

void cancel_tasks(Connection& connection, std::uint32_t job, Ids ids) {
  std::ranges::sort(ids);
  for (auto next = ids.begin(); next != ids.end();) {
    IdSet part;
    while (next != ids.end() && part.size() < limits::kPartTasks) part.append(*next++);
    pb::Request request;
    request.mutable_steer()->set_verb(pb::Request::Steer::CANCEL);
    request.mutable_steer()->set_id(job);
    *request.mutable_steer()->mutable_tasks() = app::select_ids(part);
    connection.ask([&](Client& client) { return client.call(request); });
  }
}

void cancel_job(Connection& connection, std::uint32_t job) {
  connection.ask(
      [&](Client& client) { return client.cancel({JobId{job}}, "its executor was shut down"); });
}

void close_job(Connection& connection, std::uint32_t job) {
  connection.ask([&](Client& client) { return client.close({JobId{job}}); });
}

bool forget(Connection& connection, std::uint32_t job) {
  return connection.ask([&](Client& client) { return client.forget({JobId{job}}); }).at(0) > 0;
}

}  // namespace

Connection::Connection(const nb::bytes& server_dir, bool may_start_server)
    : dir_(from_python(server_dir)) {
  const WithoutGil release;
  if (may_start_server) value_of(app::ensure_server(dir_));
  client_.emplace(loop_, dir_, app::Wake::if_asleep);
  client_->heed([this] { return check_interruptions(); });
  value_of(client_->describe_server());
}

bool Connection::has_background_server() const { return app::has_background_run(dir_); }

Connection::Turn::Turn(Connection& connection)
    : lock_(connection.mutex_), is_taken_(connection.is_asking_) {
  if (!std::exchange(is_taken_, true)) return;
  throw Refusal{"this Client is in the middle of a request; in a signal's handler, make another"};
}

Result<> Connection::check_interruptions() {
  if (is_abandoned_) return fail("the connection was given up");
  if (io::instant() < look_for_signals_at_) return {};
  const WithGil gil;
  if (PyErr_CheckSignals() != 0) throw nb::python_error{};
  look_for_signals_at_ = io::instant() + kSignalInterval;
  return {};
}

void add_connection(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Connection>{module, "Connection"}
      .def(nb::init<const nb::bytes&, bool>(), "server_dir"_a, "may_start_server"_a)
      .def("abandon", &Connection::abandon)
      .def("be_patient", &Connection::be_patient)
      .def("submit_graph", submit_graph, "graph"_a, "name"_a, "max_fails"_a.none(), "submit_dir"_a)
      .def("wait", wait)
      .def("failed_tasks", failed_tasks)
      .def("forget", forget)
      .def("open_job", open_job)
      .def("prepare_calls", prepare_calls)
      .def("submit_calls", submit_calls)
      .def("follow_calls", follow_calls)
      .def("lost_calls", lost_calls)
      .def("cancel_tasks", cancel_tasks)
      .def("cancel_job", cancel_job)
      .def("close_job", close_job);
}

}  // namespace towline::python
