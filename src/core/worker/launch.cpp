#include "core/worker/launch.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.hpp"
#include "core/exec/mpirun.hpp"
#include "core/files/plan.hpp"
#include "core/model/messages.hpp"
#include "core/model/placeholders.hpp"
#include "core/model/policy.hpp"
#include "core/model/resources.hpp"
#include "core/worker/environment.hpp"
#include "core/worker/vendors.hpp"

namespace towline::core {
namespace {

constexpr std::size_t kUsualEnvBytes = 1000;

void set_in(std::string& env, std::string_view name, std::string_view value) {
  env.append(name).append(1, '=').append(value).append(1, '\0');
}

void set_ours_in(std::string& env, std::string_view suffix, std::string_view value) {
  for (const char* prefix : {"HQ", "TOWLINE"}) set_in(env.append(prefix), suffix, value);
}

void set_in(pb::Launch& launch, std::string_view name, std::string_view value) {
  set_in(*launch.mutable_env(), name, value);
}

void set_ours_in(pb::Launch& launch, std::string_view suffix, std::string_view value) {
  set_ours_in(*launch.mutable_env(), suffix, value);
}

// What a task and an agent both have on their node.
void add_node(pb::Launch& launch, const LaunchSite& site, std::uint32_t position, Nodes nodes) {
  pb::NodeFile file;
  *file.mutable_nodes() = std::move(nodes);
  file.set_own(position);
  *file.mutable_config() = site.agent;
  add_node_files(launch, file);
  add_program(launch, kRshProgram, site.program_path);
  set_ours_in(launch, "_NODE_RANK", std::to_string(position));
}

// By UUID, since CUDA may number the cards otherwise than their driver does.
void add_cards(pb::Launch& launch, const std::vector<const pb::Card*>& cards) {
  std::vector<std::string_view> names;
  std::vector<std::string_view> devices;
  for (const pb::Card* card : cards) {
    names.emplace_back(card->name());
    devices.emplace_back(card->uuid().empty() ? card->label() : card->uuid());
  }
  const bool are_amds = cards.front()->resource() == kAmd.resource;
  set_in(launch, are_amds ? kAmd.variable : kNvidia.variable,
         fmt::format("{}", fmt::join(devices, ",")));
  if (!are_amds) set_in(launch, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
  set_ours_in(launch, "_GPUS", fmt::format("{}", fmt::join(names, ",")));
}

void mark_holder(pb::Launch& launch, const Attempt& attempt, const LaunchSite& site) {
  set_in(launch, kHolderVariable, fmt::format("{}:{}", site.lease_door, name_of(attempt)));
}

pb::Launch make_lease_launch(const Assignment& task, const LaunchSite& site) {
  pb::Launch launch;
  launch.set_lease_secret(task.spec().lease().secret());
  add_cards(launch, task.batch->cards);
  mark_holder(launch, task.attempt, site);
  set_ours_in(launch, "_LEASE_ID", std::to_string(raw(task.attempt.job)));
  return launch;
}

// Of two variables with one name the later wins. So defaults come first, then the task's own
// variables, and last those that are not the task's to change.
class LaunchBuilder {
 public:
  LaunchBuilder(const Assignment& task, const Allocator& allocator, const Grants& grants,
                const LaunchSite& site)
      : task_(task), batch_(*task.batch), spec_(task.spec()), allocator_(allocator), site_(site) {
    for (std::size_t at = 0; std::cmp_less(at, batch_.variant.needs_size()); ++at) {
      const Stock& stock = allocator.stock(batch_.claims.at(at).resource);
      Held& held = held_.emplace_back(Held{stock.name(), grants.at(at).amount});
      for (const Unit unit : grants[at].units) {
        held.labels.append(held.labels.empty() ? "" : ",").append(stock.label(unit));
      }
    }
  }

  Result<pb::Launch> build() {
    if (spec_.pin() != pb::TaskSpec::UNPINNED && find(kCpus) == nullptr) {
      return fail("the task is to be pinned, but holds no cpus; ask for some, or do not pin it");
    }
    launch_.mutable_env()->reserve(kUsualEnvBytes);
    TaskText text{spec_, task_.attempt, site_.server_uid};
    launch_.set_cwd(text.cwd());
    *launch_.mutable_out() = text.sink(spec_.out());
    *launch_.mutable_err() = text.sink(spec_.err());
    if (declares_files(spec_) || !task_.folder.empty()) TRY(add_files(text));
    add_command(text);
    add_defaults();
    for (const pb::Variable& variable : spec_.env()) set(variable.name(), variable.value());
    add_job();
    add_resources();
    if (!batch_.cards.empty()) add_cards(launch_, batch_.cards);
    if (holds_gpus()) mark_holder(launch_, task_.attempt, site_);
    if (task_.keeps_last_output) launch_.set_aside(aside_suffix(task_.attempt.instance - 1));
    if (const std::uint64_t memory = spec_.policy().memory(); memory > 0) {
      launch_.set_memory_limit(memory);
      launch_.set_cgroup(site_.prefixes.cgroup);
      set_ours("_MEMORY_LIMIT", std::to_string(memory));
    }
    if (spec_.task_dir() || is_multi_node()) add_directory();
    // Last, so that a follower's can take its place.
    launch_.set_identity_at(static_cast<std::uint32_t>(launch_.env().size()));
    if (is_call()) {
      add_call();
    } else {
      add_identity(*launch_.mutable_env(), task_, site_);
    }
    return std::move(launch_);
  }

 private:
  struct Held {
    std::string_view resource;
    Amount amount = 0;
    std::string labels;  // Empty for a sum.
  };

  [[nodiscard]] bool is_multi_node() const { return batch_.variant.nodes() > 0; }

  // Its variables outlast it, so it gets none that would be wrong for the next.
  [[nodiscard]] bool is_call() const { return spec_.policy().is_call(); }

  [[nodiscard]] bool holds_gpus() const {
    return !batch_.cards.empty() || std::ranges::any_of(held_, is_gpu_resource, &Held::resource);
  }

  [[nodiscard]] const Held* find(std::string_view resource) const {
    const auto found = std::ranges::find(held_, resource, &Held::resource);
    return found == held_.end() ? nullptr : &*found;
  }

  void set(std::string_view name, std::string_view value) { set_in(launch_, name, value); }

  void set_ours(std::string_view suffix, std::string_view value) {
    set_ours_in(launch_, suffix, value);
  }

  Result<> add_files(TaskText& text) {
    const FilePlan plan = TRY(plan_files(spec_, task_.attempt, task_.entry, site_.server_uid));
    if (!task_.folder.empty()) TRY(move_into_folder(plan, text));
    for (const Root& root : plan.inputs) {
      if (root.is_declared) declare(root, *launch_.add_inputs());
    }
    for (const Root& root : plan.outputs) {
      if (root.is_declared) declare(root, *launch_.add_outputs());
    }
    return {};
  }

  void declare(const Root& root, pb::Launch::Declared& declared) const {
    const std::string path =
        task_.folder.empty() ? root.path : path_below(task_.folder, root.local);
    declared.set_path(path);
    declared.set_name(root.path);
    declared.set_folder(root.is_folder ? path : path.substr(0, path.rfind('/') + 1));
  }

  Result<> move_into_folder(const FilePlan& plan, TaskText& text) {
    const auto way = path_within(spec_.submit_dir(), text.cwd());
    if (!way) {
      return fail(
          "its working directory {} is outside the submit directory, and the worker has no shared "
          "disk; submit from there or above",
          text.cwd());
    }
    submit_dir_ = path_below(task_.folder, kSubmitFolder);
    text.relocate(submit_dir_, path_below(submit_dir_, *way));
    launch_.set_cwd(text.cwd());
    if (!is_call()) set("PWD", text.cwd());
    for (pb::Sink* sink : {launch_.mutable_out(), launch_.mutable_err()}) {
      const auto root = std::ranges::find_if(plan.outputs, [&](const Root& each) {
        return each.is_log && path_within(each.path, sink->path()) == "";
      });
      if (sink->kind() != pb::Sink::FILE || root == plan.outputs.end()) continue;
      sink->set_path(path_below(task_.folder, root->local));
    }
    return {};
  }

  // A program that is named by its whole path has come along too.
  [[nodiscard]] std::string relocated(const std::string& program) const {
    const bool may_have_moved = !task_.folder.empty() && program.starts_with('/');
    const auto way = may_have_moved && !program.starts_with(task_.folder)
                         ? path_within(spec_.submit_dir(), program)
                         : std::nullopt;
    return way ? path_below(submit_dir_, *way) : program;
  }

  void add_command(const TaskText& text) {
    if (spec_.pin() == pb::TaskSpec::TASKSET) {
      launch_.add_args("taskset");
      launch_.add_args("-c");
      launch_.add_args(find(kCpus)->labels);
    }
    for (std::uint32_t at = 0; const std::string& written : spec_.args()) {
      std::string arg = filled_in(written, text, task_);
      launch_.add_args(at++ == spec_.program_arg() ? relocated(arg) : std::move(arg));
    }
    if (spec_.has_submitter_env()) launch_.set_submitter_env(spec_.submitter_env());
    if (spec_.has_umask()) launch_.set_umask(spec_.umask());
    launch_.set_is_local(spec_.is_local());
    launch_.set_has_stdin(!spec_.input().empty());
  }

  void add_defaults() {
    const Held* cpus = find(kCpus);
    if (cpus != nullptr && cpus->amount % kUnit == 0) {
      set("OMP_NUM_THREADS", std::to_string(cpus->amount / kUnit));
    }
    if (cpus != nullptr && spec_.pin() == pb::TaskSpec::OMP) {
      set("OMP_PROC_BIND", "close");
      set("OMP_PLACES", "{" + cpus->labels + "}");
    }
    const bool has_gpus =
        allocator_.find(kNvidia.resource) != nullptr || allocator_.find(kAmd.resource) != nullptr;
    // On a background worker, a task sees what it would in its submitter's shell.
    if (has_gpus && !holds_gpus() && !is_multi_node() && !spec_.is_local()) {
      set(kNvidia.variable, "");
    }
  }

  void add_job() {
    set_ours("", site_.program_path);
    set_ours("_JOB_ID", std::to_string(raw(task_.attempt.job)));
    if (is_call()) return;
    set_ours("_SUBMIT_DIR", task_.folder.empty() ? spec_.submit_dir() : submit_dir_);
  }

  void add_resources() {
    for (int at = 0; const Held& held : held_) {
      std::string name{held.resource};
      std::ranges::replace(name, '/', '_');
      set_ours("_RESOURCE_REQUEST_" + name, describe(batch_.variant.needs(at++)));
      if (held.labels.empty() || (is_call() && held.resource == kCpus)) continue;
      set_ours("_RESOURCE_VALUES_" + name, held.labels);
      if (held.resource == kCpus) set_ours("_CPUS", held.labels);
      if (held.resource == kAmd.resource) set(kAmd.variable, held.labels);
      if (held.resource == kNvidia.resource) {
        set(kNvidia.variable, held.labels);
        set("CUDA_DEVICE_ORDER", "PCI_BUS_ID");
      }
    }
    if (spec_.variants_size() > 1 && !is_multi_node()) {
      set_ours("_RESOURCE_VARIANT", std::to_string(batch_.variant_number));
    }
    if (spec_.pin() != pb::TaskSpec::UNPINNED) {
      set_ours("_PIN", spec_.pin() == pb::TaskSpec::OMP ? "omp" : "taskset");
    }
  }

  // An interpreter that stayed would keep a card's memory, or memory that is no longer reserved.
  void add_call() {
    launch_.mutable_call()->set_entry(task_.entry.value_or(""));
    if (holds_gpus() || launch_.memory_limit() > 0 || !launch_.task_dir().empty()) return;
    const std::string setting =
        fmt::format("{1}{0}{2}{0}{3}{0}{4}", '\0', fmt::join(launch_.args(), "\n"), launch_.env(),
                    launch_.submitter_env(), launch_.umask());
    launch_.mutable_call()->set_interpreter(std::hash<std::string>{}(setting) | 1U);
  }

  void add_directory() {
    launch_.set_task_dir(site_.prefixes.task_dir + name_of(task_.attempt));
    launch_.set_error_file(launch_.task_dir() + "/hq-error");
    set_ours("_TASK_DIR", launch_.task_dir());
    set_ours("_ERROR_FILENAME", launch_.error_file());
    if (!is_multi_node()) return;

    add_host_files(launch_, batch_.hostnames);
    set_ours("_HOST_FILE", launch_.task_dir() + std::string{kHostFile});
    set_ours("_NODE_FILE", launch_.task_dir() + std::string{kShortHostFile});
    set_ours("_NUM_NODES", std::to_string(batch_.hostnames.size()));
    if (batch_.nodes.empty()) return;

    add_node(launch_, site_, 0, batch_.nodes);
    set_ours("_RSH", launch_.task_dir() + std::string{kRshProgram});
    launch_.set_mpirun_env(mpirun_defaults(launch_.task_dir()));
  }

  const Assignment& task_;
  const Batch& batch_;
  const pb::TaskSpec& spec_;
  const Allocator& allocator_;
  const LaunchSite& site_;
  std::vector<Held> held_;  // For each need.
  std::string submit_dir_;  // What stands for it in the task's folder.
  pb::Launch launch_;
};

}  // namespace

void add_identity(std::string& env, const Assignment& task, const LaunchSite& site) {
  set_ours_in(env, "_TASK_ID", std::to_string(raw(task.attempt.task)));
  set_ours_in(env, "_INSTANCE_ID", std::to_string(task.attempt.instance));
  set_ours_in(env, "_ACCESS_KEY", site.prefixes.access_key + name_of(task.attempt));
  if (task.entry) set_ours_in(env, "_ENTRY", *task.entry);
}

std::string filled_in(const std::string& arg, const TaskText& text, const Assignment& task) {
  return task.spec().expand_args() ? text.argument(arg, task.entry ? &*task.entry : nullptr) : arg;
}

std::string name_of(const Attempt& attempt) {
  return fmt::format("{}-{}-{}", raw(attempt.job), raw(attempt.task), attempt.instance);
}

std::optional<Attempt> attempt_named(std::string_view name) {
  const auto parts = split(name, '-');
  if (parts.size() != 3 ||
      !std::ranges::all_of(parts, [](auto part) { return parse_uint(part).has_value(); })) {
    return std::nullopt;
  }
  return Attempt{JobId{*parse_uint(parts[0])}, TaskId{*parse_uint(parts[1])},
                 *parse_uint(parts[2])};
}

std::string variables_for(const std::vector<const pb::Card*>& cards) {
  pb::Launch launch;
  add_cards(launch, cards);
  return launch.env();
}

pb::Outcome not_started(const Error& why, int status) {
  return make_outcome(pb::Outcome::NOT_STARTED, status, why.message);
}

Result<pb::Launch> make_launch(const Assignment& task, const Allocator& allocator,
                               const Grants& grants, const LaunchSite& site) {
  if (task.spec().has_lease()) return make_lease_launch(task, site);
  return LaunchBuilder{task, allocator, grants, site}.build();
}

// Commands bring their caller's environment, and take from this one only what is of the node.
pb::Launch make_agent_launch(const pb::ToWorker::Host& host, const LaunchSite& site) {
  const std::string name = name_of(attempt_from(host.attempt()));
  pb::Launch launch;
  launch.set_task_dir(site.prefixes.task_dir + name + "-node");
  launch.set_cwd("/");
  launch.add_args(launch.task_dir() + std::string{kAgentProgram});
  // The shepherd's own program, which is there even if an upgrade has replaced the file.
  add_program(launch, kAgentProgram, "/proc/self/exe");
  launch.mutable_out()->set_kind(pb::Sink::RELAY);
  launch.mutable_err()->set_kind(pb::Sink::RELAY);
  for (const pb::Variable& variable : host.env()) {
    if (describes_the_machine(variable.name())) set_in(launch, variable.name(), variable.value());
  }
  set_ours_in(launch, "", site.program_path);
  set_ours_in(launch, "_ACCESS_KEY", site.prefixes.access_key + name);
  add_node(launch, site, host.position(), {});
  return launch;
}

}  // namespace towline::core
