#include "app/cli/input/job_options.hpp"

#include <algorithm>

#include "app/cli/input/file_paths.hpp"
#include "app/cli/input/requests.hpp"
#include "app/cli/input/task_defaults.hpp"
#include "core/model/resources.hpp"

namespace towline::app {
namespace {

void declare_array(JobOptions& options, Syntax& syntax) {
  syntax.option("--array", "IDS", options.array, IdSet::parse,
                "One task for each id: 1-100, 0-20:5, 1,4,9");
  syntax.option("--each-line", "FILE", options.each_line, parse_path,
                "One task for each line, which it gets as its entry (- is stdin)");
  syntax
      .option("--from-json", "FILE", options.from_json, parse_path,
              "One task for each element of a JSON array")
      .excludes("--each-line");
}

void declare_request(JobOptions& options, Syntax& syntax) {
  syntax.option("--cpus", "AMOUNT", options.cpus, parse_cpu_need,
                "Cpus for each task: 4, 0.5, '8 scatter', or `all` of a worker's [1]");
  syntax.repeated("--resource", "NAME=AMOUNT", options.resources, parse_named_need,
                  "Likewise for others: gpus/nvidia=1, mem=2GiB; can be repeated");
  syntax.option("--pin", "taskset|omp", options.pin, parse_pin, "Bind each task to its cpus");
  syntax.option("--nodes", "N", options.nodes, parse_count, "Whole workers for each task")
      .excludes("--cpus")
      .excludes("--pin");
  syntax.option("--time-request", "TIME", options.time_request, parse_duration,
                "Start only on a worker that has this long to live");
  syntax.option("--weight", "N", options.weight, parse_weight,
                "How much placing a task is worth, against others of its priority [1]");
}

pb::Variant request_of(const JobOptions& options) {
  std::vector<pb::Need> needs = options.resources;
  std::erase_if(needs, asks_for_nothing);
  const bool names_cpus = std::ranges::count(needs, core::kCpus, &pb::Need::resource) > 0;
  if (!names_cpus) needs.push_back(options.cpus.value_or(core::make_need(core::kCpus, kUnit)));

  pb::Variant variant = core::make_variant(needs);
  variant.set_nodes(options.nodes.value_or(0));
  variant.set_min_time(options.time_request.value_or(0s).count());
  variant.set_weight(options.weight.value_or(kUnit));
  return variant;
}

}  // namespace

void JobOptions::declare(Syntax& syntax, std::string_view default_output) {
  const auto where = [&](std::string_view channel) {
    return fmt::format("A path, `none`, or PATH:rm-if-finished [{}]",
                       fmt::format(fmt::runtime(default_output), channel));
  };
  declare_array(*this, syntax);
  syntax.option("--name", "NAME", name, parse_text, "The job's name [the program's]");
  declare_request(*this, syntax);
  terms.declare(syntax, "batch");
  syntax.option("--priority", "N", priority, parse_priority, "Higher starts first [0]");
  syntax.option("--time-limit", "TIME", time_limit, parse_positive_duration,
                "Stop and fail a task that runs longer: 90s, 1h30m");
  syntax.option("--crash-limit", "N", crash_limit, parse_crash_limit,
                "Fail a task that has lost this many workers; `never-restart`, `unlimited` [5]");
  syntax.option("--max-fails", "N", max_fails, parse_count,
                "Abort the other tasks once more than this many have failed");
  policy.declare(syntax);
  gate.declare(syntax);
  syntax.repeated("--env", "NAME=VALUE", env, parse_variable, "Set a variable; can be repeated");
  syntax.flag("--export-env", exports_env, "Give tasks this shell's environment, as `run` does");
  syntax.flag("--expand-args", expands_args,
              "Fill in %{TASK_ID}, %{ENTRY} and the like in the arguments, as `run` does");
  syntax.option("--cwd", "PATH", cwd, parse_path, "Where tasks run [this directory]");
  syntax.flag("--task-dir", task_dir, "Give each task a temporary directory, $HQ_TASK_DIR");
  syntax.option("--stdout", "PATH", out, parse_sink, where("stdout"));
  syntax.option("--stderr", "PATH", err, parse_sink, where("stderr"));
  syntax.option("--stream", "DIR", stream, parse_path,
                "Collect the output in one file for each worker, for `output-log`");
  syntax.option("--log", "FILE", log, parse_path, "Send both stdout and stderr to this file");
  syntax.repeated("--input", "PATH", inputs, parse_input_path,
                  "A file or folder that tasks read, for workers with no shared disk; repeatable");
  syntax.repeated("--output", "PATH", outputs, parse_output_path,
                  "Likewise, one that each task must make, and that is brought back");
}

void JobOptions::fall_back_on(const JobOptions& script) {
  const auto fill = [&](auto... members) {
    ((this->*members = this->*members ? this->*members : script.*members), ...);
  };
  using Self = JobOptions;
  if (!array && !each_line && !from_json) fill(&Self::array, &Self::each_line, &Self::from_json);
  const bool wants_nodes = nodes > 0U;
  const bool wants_cpus = cpus || pin.value_or(pb::TaskSpec::UNPINNED) != pb::TaskSpec::UNPINNED;
  if (!wants_cpus) fill(&Self::nodes);
  if (!wants_nodes) fill(&Self::cpus, &Self::pin);
  fill(&Self::name, &Self::max_fails, &Self::weight, &Self::time_request, &Self::priority,
       &Self::time_limit, &Self::crash_limit, &Self::cwd, &Self::task_dir, &Self::out, &Self::err,
       &Self::log, &Self::stream, &Self::exports_env, &Self::expands_args);
  policy.fall_back_on(script.policy);
  gate.fall_back_on(script.gate);
  terms.fall_back_on(script.terms);
  resources.insert(resources.end(), script.resources.begin(), script.resources.end());
  env.insert(env.end(), script.env.begin(), script.env.end());
  inputs.insert(inputs.end(), script.inputs.begin(), script.inputs.end());
  outputs.insert(outputs.end(), script.outputs.begin(), script.outputs.end());
}

bool JobOptions::gives_cpus_twice() const {
  return cpus && std::ranges::count(resources, core::kCpus, &pb::Need::resource) > 0;
}

pb::TaskSpec JobOptions::describe_task() const {
  pb::TaskSpec task;
  task.mutable_env()->Add(env.begin(), env.end());
  task.set_cwd(cwd.value_or(""));
  task.set_task_dir(task_dir);
  task.set_pin(pin.value_or(pb::TaskSpec::UNPINNED));
  task.set_priority(priority.value_or(0));
  task.set_time_limit(time_limit.value_or(0s).count());
  set_crash_limit(task, crash_limit.value_or(CrashLimit{}));
  set_requests(task, {request_of(*this)});
  terms.apply_to(task);
  policy.apply_to(task);
  task.set_expand_args(expands_args);

  task.mutable_inputs()->Add(inputs.begin(), inputs.end());
  task.mutable_outputs()->Add(outputs.begin(), outputs.end());
  task.set_stream_dir(stream.value_or(""));
  if (log) *task.mutable_out() = *task.mutable_err() = file_sink(*log);
  if (out) *task.mutable_out() = *out;
  if (err) *task.mutable_err() = *err;
  return task;
}

}  // namespace towline::app
