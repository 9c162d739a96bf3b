#include "core/worker/launch.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/model/placeholders.hpp"

namespace towline::core {
namespace {

void add_variable(std::string& env, std::string_view prefix, std::string_view name,
                  std::string_view value) {
  env.append(prefix).append(name).append(1, '=').append(value).append(1, '\0');
}

void add_ours(std::string& env, std::string_view name, std::string_view value) {
  add_variable(env, "HQ", name, value);
  add_variable(env, "TOWLINE", name, value);
}

std::string make_environment(const Assignment& task, std::span<const std::uint32_t> cpus,
                             const LaunchSite& site) {
  const pb::TaskSpec& spec = *task.spec;
  std::string cpu_list;
  for (const std::uint32_t cpu : cpus) {
    cpu_list += (cpu_list.empty() ? "" : ",") + std::to_string(cpu);
  }

  std::string env;
  add_variable(env, "", "OMP_NUM_THREADS", std::to_string(cpus.size()));
  for (const pb::Variable& variable : spec.env()) {
    add_variable(env, "", variable.name(), variable.value());
  }
  add_ours(env, "", site.program_path);
  add_ours(env, "_JOB_ID", std::to_string(raw(task.attempt.job)));
  add_ours(env, "_TASK_ID", std::to_string(raw(task.attempt.task)));
  add_ours(env, "_INSTANCE_ID", std::to_string(task.attempt.instance));
  add_ours(env, "_SUBMIT_DIR", spec.submit_dir());
  add_ours(env, "_CPUS", cpu_list);
  add_ours(env, "_RESOURCE_VALUES_cpus", cpu_list);
  add_ours(env, "_RESOURCE_REQUEST_cpus",
           spec.cpus() == 0 ? "all" : fmt::format("{} compact", spec.cpus()));
  if (task.entry) add_ours(env, "_ENTRY", *task.entry);
  return env;
}

}  // namespace

pb::Launch make_launch(const Assignment& task, std::span<const std::uint32_t> cpus,
                       const LaunchSite& site) {
  const pb::TaskSpec& spec = *task.spec;
  const TaskText text{spec, task.attempt, site.server_uid};
  pb::Launch launch;
  for (const std::string& arg : spec.args()) {
    launch.add_args(spec.expand_args() ? text.argument(arg, task.entry ? &*task.entry : nullptr)
                                       : arg);
  }
  if (spec.has_submitter_env()) launch.set_submitter_env(spec.submitter_env());
  if (spec.has_umask()) launch.set_umask(spec.umask());
  launch.set_is_local(spec.is_local());
  launch.set_env(make_environment(task, cpus, site));
  launch.set_cwd(text.cwd());
  *launch.mutable_out() = text.sink(spec.out());
  *launch.mutable_err() = text.sink(spec.err());
  return launch;
}

}  // namespace towline::core
