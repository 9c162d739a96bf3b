#include "app/cli/input/task_defaults.hpp"

#include <sys/stat.h>
#include <unistd.h>

namespace towline::app {

pb::Sink file_sink(std::string path) {
  pb::Sink sink;
  sink.set_kind(pb::Sink::FILE);
  sink.set_path(std::move(path));
  return sink;
}

void set_crash_limit(pb::TaskSpec& task, CrashLimit limit) {
  task.set_crash_limit(limit.crashes);
  task.set_never_restart(limit.never_restarts);
}

void set_requests(pb::TaskSpec& task, core::Variants requests) {
  static const pb::Variant one_cpu = core::make_variant({core::make_need(core::kCpus, kUnit)});
  if (requests.empty()) requests.push_back(one_cpu);
  for (pb::Variant& request : requests) {
    if (request.nodes() == 0) continue;
    request.clear_needs();
    task.set_task_dir(true);
  }
  core::set_variants(task, std::move(requests));
}

void fill_in_paths(pb::TaskSpec& task, pb::Sink::Kind usual) {
  if (task.cwd().empty()) task.set_cwd("%{SUBMIT_DIR}");
  const pb::Sink::Kind kind = task.stream_dir().empty() ? usual : pb::Sink::STREAM;
  if (!task.has_out()) task.mutable_out()->set_kind(kind);
  if (!task.has_err()) task.mutable_err()->set_kind(kind);
  for (const auto& [sink, extension] :
       {std::pair{task.mutable_out(), "stdout"}, std::pair{task.mutable_err(), "stderr"}}) {
    if (sink->kind() == pb::Sink::FILE && sink->path().empty()) {
      sink->set_path(fmt::format("%{{CWD}}/job-%{{JOB_ID}}/%{{TASK_ID}}.{}", extension));
    }
  }
}

void pass_on_environment(pb::TaskSpec& task, bool is_background) {
  std::string& block = *task.mutable_submitter_env();
  block.clear();
  for (char** variable = environ; *variable != nullptr; ++variable) {
    block.append(*variable).append(1, '\0');
  }
  task.set_umask(::umask(0));
  ::umask(task.umask());
  task.set_is_local(is_background);
}

}  // namespace towline::app
