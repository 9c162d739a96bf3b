// Describing tasks, with the grammar and the checks of the command line.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "app/cli/input/policy_flags.hpp"
#include "app/cli/input/requests.hpp"
#include "app/cli/input/task_defaults.hpp"
#include "app/cli/input/term_flags.hpp"
#include "base/limits.hpp"
#include "bridge.hpp"
#include "core/client/graph.hpp"
#include "core/model/spec.hpp"

namespace towline::python {
namespace {

using Settings = std::map<std::string, std::string>;

template <class T>
T checked(Result<T> result) {
  return value_of<std::invalid_argument>(std::move(result));
}

std::string text_from(const nb::bytes& bytes) {
  std::string text = from_python(bytes);
  if (text.contains('\0')) throw std::invalid_argument{"embedded null byte"};
  return text;
}

std::int64_t nanoseconds_in(double seconds) {
  if (seconds >= 0 && seconds <= to_seconds(limits::kDuration)) {
    return std::chrono::ceil<Duration>(std::chrono::duration<double>{seconds}).count();
  }
  throw std::invalid_argument{"a time must be from 0 to 100 years"};
}

pb::Variant make_request(const Settings& resources, std::uint32_t nodes, double min_seconds) {
  pb::Variant request = core::make_variant({});
  for (const auto& [resource, amount] : resources) {
    pb::Need need = checked(app::parse_need(resource, amount));
    if (!app::asks_for_nothing(need)) *request.add_needs() = std::move(need);
  }
  request.set_nodes(nodes);
  request.set_min_time(nanoseconds_in(min_seconds));
  return request;
}

pb::TaskSpec make_task(const std::vector<nb::bytes>& args, core::Variants requests,
                       std::int32_t priority, double time_limit, std::uint32_t gpus,
                       const Settings& policy) {
  pb::TaskSpec task;
  for (const nb::bytes& arg : args) task.add_args(text_from(arg));
  task.set_priority(priority);
  task.set_time_limit(nanoseconds_in(time_limit));
  app::set_crash_limit(task, {});
  app::set_requests(task, std::move(requests));
  app::TermFlags terms;
  if (gpus > 0) terms.count = gpus;
  terms.apply_to(task);
  app::PolicyFlags flags;
  for (const auto& [key, value] : policy) {
    if (const Result<> set = flags.set_key(key, value); !set) {
      throw std::invalid_argument{fmt::format("{}: {}", key, set.error().message)};
    }
  }
  flags.apply_to(task);
  checked(core::validate(task));
  return task;
}

void set_variable(pb::TaskSpec& task, const nb::bytes& name, const nb::bytes& value) {
  pb::Variable& variable = *task.add_env();
  variable.set_name(text_from(name));
  variable.set_value(text_from(value));
  if (variable.name().empty() || variable.name().contains('=')) {
    throw std::invalid_argument{"a variable's name cannot be empty, or contain '='"};
  }
}

void set_output(pb::TaskSpec& task, bool is_stderr, const std::optional<nb::bytes>& path,
                bool removes_if_finished) {
  pb::Sink& sink = is_stderr ? *task.mutable_err() : *task.mutable_out();
  if (path) sink = app::file_sink(text_from(*path));
  sink.set_remove_if_finished(removes_if_finished);
}

}  // namespace

void add_tasks(nb::module_& module) {
  using namespace nb::literals;
  using Task = pb::TaskSpec;

  const nb::class_<pb::Variant> request{module, "Request"};
  module.def("make_request", make_request, "resources"_a, "nodes"_a = 0, "min_seconds"_a = 0.0);
  nb::class_<Task>{module, "Task"}
      .def("set_variable", set_variable)
      .def("set_output", set_output, "is_stderr"_a, "path"_a.none(), "removes_if_finished"_a)
      .def("set_cwd", [](Task& task, const nb::bytes& path) { task.set_cwd(text_from(path)); })
      .def("set_stdin",
           [](Task& task, const nb::bytes& data) { task.set_input(from_python(data)); })
      .def("give_directory", [](Task& task) { task.set_task_dir(true); })
      .def("set_crash_limit", [](Task& task, const std::string& limit) {
        app::set_crash_limit(task, checked(app::parse_crash_limit(limit)));
      });
  module.def("make_task", make_task, "args"_a, "requests"_a, "priority"_a, "time_limit"_a = 0.0,
             "gpus"_a = 0, "policy"_a = Settings{});
  nb::class_<core::Graph>{module, "Graph"}
      .def(nb::init<>())
      .def("add", [](core::Graph& graph, const Task& task, std::uint32_t id,
                     std::vector<std::uint32_t> deps) {
        checked(core::validate(task));
        checked(graph.add(task, {id, std::move(deps)}));
      });
}

}  // namespace towline::python
