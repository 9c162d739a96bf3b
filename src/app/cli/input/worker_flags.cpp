#include "app/cli/input/worker_flags.hpp"

#include <algorithm>

#include "app/cli/input/requests.hpp"
#include "app/cli/input/values.hpp"
#include "base/text.hpp"
#include "core/model/resources.hpp"
#include "host/batch/script.hpp"
#include "host/cards/drivers.hpp"
#include "host/hardware/survey.hpp"
#include "host/manager.hpp"
#include "io/files.hpp"
#include "io/log.hpp"

namespace towline::app {
namespace {

using Config = pb::WorkerConfig;

Result<std::optional<std::set<std::string>>> parse_detected(std::string_view text) {
  if (text == "all") return std::nullopt;
  std::set<std::string> names;
  if (text == "none") return names;
  for (const std::string_view name : split(text, ',')) {
    if (!std::set<std::string_view>{"cpus", "mem", "gpus/nvidia", "gpus/amd"}.contains(
            trim(name))) {
      return fail("'{}' is not `all`, `none` or a list of cpus, mem, gpus/nvidia and gpus/amd",
                  text);
    }
    names.emplace(trim(name));
  }
  return names;
}

Result<double> parse_utilization(std::string_view text) {
  const double share = parse_number(text).value_or(-1);
  if (share >= 0 && share <= 1) return share;
  return fail("'{}' is not a number from 0 to 1", text);
}

Result<Duration> parse_heartbeat(std::string_view text) {
  const Duration span = TRY(parse_duration(text));
  if (span <= 150ms) return fail("it must be longer than 150ms");
  return span;
}

Result<std::optional<Config::Manager>> parse_manager(std::string_view text) {
  return parse_choice<std::optional<Config::Manager>>(text, {{"detect", {}},
                                                             {"none", Config::NO_MANAGER},
                                                             {"pbs", Config::PBS},
                                                             {"slurm", Config::SLURM},
                                                             {"ec2", Config::EC2}});
}

Result<Config::OnServerLost> parse_on_server_lost(std::string_view text) {
  return parse_choice<Config::OnServerLost>(
      text,
      {{"wait", Config::WAIT}, {"stop", Config::STOP}, {"finish-running", Config::FINISH_RUNNING}});
}

// A queue gives its workers the whole walltime, of which a start command may have used much.
std::optional<Duration> time_limit_in(const host::Allocation& allocation,
                                      std::optional<Duration> given) {
  const bool is_of_a_queue = io::environment_variable(host::kMarkVariable).has_value();
  const bool has_walltime =
      allocation.manager == Config::PBS || allocation.manager == Config::SLURM;
  if (!has_walltime || (given && !is_of_a_queue)) return given;
  const Result<Duration> left = host::time_left_in(allocation);
  if (left) return std::min(*left, given.value_or(*left));
  if (given) return given;
  io::log(Level::warn,
          "The worker has no time limit, since the end of allocation {} is unknown: {}. "
          "--time-limit sets one",
          allocation.id, left.error().message);
  return std::nullopt;
}

}  // namespace

void WorkerFlags::declare(Syntax& syntax) {
  syntax.option("--cpus", "DEF", cpus_, core::parse_cpus_definition,
                "The cpus to offer: a count, 2x8 or a list like [0,2] [those that it may run on]");
  syntax.repeated(
      "--resource", "NAME=DEF", wishes_.defined, core::parse_resource_definition,
      "Another resource: [a,b], [[a,b],[c,d]], range(1-4), 2x8 or sum(100); repeatable");
  syntax.option("--coupling", "LIST", wishes_.couplings, core::parse_couplings,
                "Groups that work best together, like cpus[0]:gpus[0],cpus[1]:gpus[1]=64");
  syntax.option("--detect-resources", "WHICH", wishes_.detected, parse_detected,
                "all, none, or some of cpus,mem,gpus/nvidia,gpus/amd [all]");
  declare_hyper_threading(syntax, wishes_);
  syntax.option("--gpu-tolerance", "SIZE", gpu_tolerance_, parse_size,
                "Foreign memory, such as a desktop's, with which a card is still free [512MiB]");
  syntax.option("--group", "NAME", group_, parse_path,
                "A multi-node task stays within one group [the allocation's id, or default]");
  syntax.option("--idle-timeout", "TIME", idle_timeout_, parse_duration,
                "Stop after this long without a task [the server's]");
  syntax.option("--overview-interval", "TIME", overview_interval_, parse_with_units,
                "How often to report the machine's load [0s, never]");
  syntax.option("--min-utilization", "SHARE", min_utilization_, parse_utilization,
                "Take tasks only if they keep this share of the cpus busy [0]");
  syntax.option("--heartbeat", "TIME", heartbeat_, parse_heartbeat,
                "Unless it waits, the worker gives up after two silent ones [8s]");
  syntax.option("--time-limit", "TIME", time_limit_, parse_duration,
                "Stop after this long [what is left of the allocation]");
  syntax.option("--manager", "detect|none|pbs|slurm|ec2", manager_, parse_manager,
                "Whose allocation this is [detect]");
  syntax.option("--hostname", "NAME", hostname_, parse_path, "The name to go by [this machine's]");
  syntax.option("--on-server-lost", "wait|stop|finish-running", policy_, parse_on_server_lost,
                "What to do without a server [wait]");
  syntax.option("--reconnect-timeout", "TIME", reconnect_timeout_, parse_timeout,
                "How long to try to reach the server, tasks running on [the server's, 10m]");
  syntax.option("--work-dir", "PATH", work_dir_, parse_path,
                "Where task directories go [a new one in the temporary directory]");
  syntax.flag("--no-shared-disk", no_shared_disk_,
              "This machine does not see the submitter's files; they come and go over the link");
  syntax.option("--input-cache", "SIZE", input_cache_bytes_, parse_size,
                "With --no-shared-disk, how much to keep of inputs that no task uses [10GiB]");
  syntax.option("--retract-check-interval", "TIME", retract_check_interval_, parse_duration,
                "Has no effect: a task that no longer has time is given back within a second");
}

Result<pb::WorkerConfig> WorkerFlags::make_config() const {
  const host::Allocation allocation = TRY(host::find_allocation(manager_));
  core::HardwareWishes wishes = wishes_;
  if (cpus_) wishes.defined.push_back(*cpus_);

  Config config;
  core::set_hardware(config, TRY(detect_hardware(wishes, allocation.manager)));
  *config.mutable_cards() = core::list_cards(config.hardware(), host::find_cards(), gpu_tolerance_);
  config.set_hostname(hostname_.value_or(io::hostname()));
  config.set_group(group_.value_or(allocation.id.empty() ? "default" : allocation.id));
  config.set_manager(allocation.manager);
  config.set_manager_job(allocation.id);
  if (const auto limit = time_limit_in(allocation, time_limit_)) {
    config.set_time_limit(limit->count());
  }
  if (idle_timeout_) config.set_idle_timeout(idle_timeout_->count());
  if (!work_dir_.empty()) config.set_work_dir(io::absolute(work_dir_));
  config.set_no_shared_disk(no_shared_disk_);
  config.set_overview_interval(overview_interval_.count());
  config.set_min_utilization(min_utilization_);
  config.set_heartbeat(heartbeat_.count());
  config.set_on_server_lost(policy_);
  if (no_shared_disk_) config.set_input_cache_bytes(input_cache_bytes_);
  if (no_shared_disk_ && policy_ == Config::FINISH_RUNNING) {
    io::log(Level::warn,
            "With --no-shared-disk, `finish-running` is taken for `stop`: without a "
            "server, what tasks write has nowhere to go");
    config.set_on_server_lost(Config::STOP);
  }
  config.set_reconnect_timeout(reconnect_timeout_.count());
  config.set_retract_check_interval(retract_check_interval_.count());
  return config;
}

Result<pb::Hardware> WorkerFlags::declared_hardware() const {
  core::HardwareWishes wishes{.defined = wishes_.defined, .detected = std::set<std::string>{}};
  if (cpus_) wishes.defined.push_back(*cpus_);
  const bool has_cpus = std::ranges::count(wishes.defined, core::kCpus, &pb::Resource::name) > 0;
  const bool detects_cpus = !wishes_.detected || wishes_.detected->contains("cpus");
  const bool needs_stand_in = !has_cpus && detects_cpus;
  if (needs_stand_in) wishes.defined.push_back(TRY(core::parse_cpus_definition("1")));
  std::vector<Note> notes;
  const pb::Hardware settled = TRY(core::settle_hardware(wishes, {}, notes));
  pb::Hardware declared;
  for (const pb::Resource& resource : settled.resources()) {
    if (!needs_stand_in || resource.name() != core::kCpus) *declared.add_resources() = resource;
  }
  return declared;
}

void declare_hyper_threading(Syntax& syntax, core::HardwareWishes& wishes) {
  syntax.flag("--no-hyper-threading", wishes.without_hyper_threads, "Only one cpu of each core");
}

Result<pb::Hardware> detect_hardware(const core::HardwareWishes& wishes, Config::Manager manager) {
  std::vector<Note> notes;
  auto hardware =
      core::settle_hardware(wishes, host::survey_machine(manager == Config::SLURM), notes);
  for (const Note& note : notes) io::log(note);
  return hardware;
}

}  // namespace towline::app
