#include "app/cli/input/queue_flags.hpp"

#include <algorithm>
#include <array>

#include "app/cli/input/values.hpp"
#include "app/client/client.hpp"
#include "core/fleet/spec.hpp"
#include "io/log.hpp"

namespace towline::app {
namespace {

constexpr Duration kDefaultIdleTimeout = 5min;
constexpr Duration kLongIdleTimeout = 10min;
constexpr std::uint32_t kDefaultLaunchSize = 100;
// Instances cost money, so there is no limit only if somebody says so.
constexpr std::uint32_t kDefaultInstanceCap = 10;

// In the order that they have in the script.
constexpr std::array kForwarded{"--cpus",
                                "--resource",
                                "--coupling",
                                "--group",
                                "--no-hyper-threading",
                                "--detect-resources",
                                "--overview-interval",
                                "--min-utilization",
                                "--reconnect-timeout",
                                "--on-server-lost",
                                "--work-dir",
                                "--input-cache"};

// An option whose value goes to a setter.
template <class Parse, class Set>
Parameter& add_option(Syntax& syntax, std::string name, std::string value_name, Parse parse,
                      Set set, std::string help) {
  return syntax.parameters.emplace_back(Parameter{std::move(name), std::move(value_name),
                                                  std::move(help),
                                                  [=](std::string_view text) -> Result<> {
                                                    set(TRY(parse(text)));
                                                    return {};
                                                  }});
}

Result<std::uint32_t> parse_at_least_one(std::string_view text) {
  const std::uint32_t count = TRY(parse_count(text));
  if (count == 0) return fail("it must be at least 1");
  return count;
}

Result<std::uint32_t> parse_cap(std::string_view text) {
  if (text == "0") {
    return fail("it must be at least 1, or `unlimited`; `alloc pause` stops a queue");
  }
  return text == "unlimited" ? 0 : parse_count(text);
}

Result<pb::WorkerConfig::Manager> parse_provider(std::string_view text) {
  return parse_choice<pb::WorkerConfig::Manager>(text, {{"pbs", pb::WorkerConfig::PBS},
                                                        {"slurm", pb::WorkerConfig::SLURM},
                                                        {"ec2", pb::WorkerConfig::EC2}});
}

Result<Duration> parse_milliseconds(std::string_view text) {
  return Duration{std::max(TRY(parse_count(text)), 1U) * 1ms};
}

}  // namespace

void declare_limits(Syntax& syntax, pb::QueueLimits& limits, bool is_new) {
  const auto help = [&](std::string_view text, std::string_view otherwise) {
    return is_new ? fmt::format("{} [{}]", text, otherwise) : std::string{text};
  };
  Parameter& walltime = add_option(
      syntax, "--time-limit", "TIME", parse_positive_duration,
      [&](Duration span) { limits.set_walltime(span.count()); }, "The walltime of each allocation");
  walltime.alias = "-t";
  walltime.is_required = is_new;
  add_option(
      syntax, "--backlog", "N", parse_at_least_one,
      [&](std::uint32_t count) { limits.set_backlog(count); },
      help("How many allocations may wait at once", "1"))
      .alias = "-b";
  const auto set_nodes = [&](std::uint32_t count) { limits.set_max_workers_per_alloc(count); };
  add_option(syntax, "--max-workers-per-alloc", "N", parse_at_least_one, set_nodes,
             help("The most nodes in one allocation", "1, or 100 for EC2"))
      .alias = "-m";
  add_option(syntax, "--workers-per-alloc", "N", parse_at_least_one, set_nodes, "");
  add_option(
      syntax, "--max-worker-count", "N", parse_cap,
      [&](std::uint32_t count) { limits.set_max_worker_count(count); },
      help("The most nodes in all allocations, waiting or running", "unlimited, or 10 for EC2"));
  add_option(
      syntax, "--worker-time-limit", "TIME", parse_positive_duration,
      [&](Duration span) { limits.set_worker_time_limit(span.count()); },
      help("When a worker stops, to leave time for the stop command", "the walltime"));
  add_option(
      syntax, "--idle-timeout", "TIME", parse_duration,
      [&](Duration span) { limits.set_idle_timeout(span.count()); },
      help("How long a worker, or an allocation that waits, is kept without a task", "5m"));
}

void QueueFlags::declare(Syntax& syntax) {
  pb::QueueLimits& limits = *spec_.mutable_limits();
  limits.set_backlog(1);
  limits.set_idle_timeout(kDefaultIdleTimeout.count());
  add_option(
      syntax, "MANAGER", "pbs|slurm|ec2", parse_provider,
      [this](pb::WorkerConfig::Manager manager) { spec_.set_manager(manager); },
      "Where to submit: slurm, pbs or ec2")
      .is_required = true;
  declare_limits(syntax, limits, true);
  syntax
      .option("--name", "NAME", *spec_.mutable_name(), parse_text, "For its jobs and its directory")
      .alias = "-n";
  syntax.option("--worker-start-cmd", "SHELL", *spec_.mutable_start_command(), parse_text,
                "Runs on each node before the worker, and must succeed");
  syntax.option("--worker-wrap-cmd", "SHELL", *spec_.mutable_wrap_command(), parse_text,
                "Goes in front of the worker's command");
  syntax.option("--worker-stop-cmd", "SHELL", *spec_.mutable_stop_command(), parse_text,
                "Runs on each node after the worker");
  declare_forwarded(syntax);
  recipe_.declare(syntax);
  syntax.trailing = &manager_args_;
  syntax.program_name = "MANAGER_ARGS";
}

// They are checked here as the worker will check them, and passed on as they were typed.
void QueueFlags::declare_forwarded(Syntax& syntax) {
  Syntax of_worker;
  worker_.declare(of_worker);
  for (Parameter& parameter : of_worker.parameters) {
    if (std::ranges::count(kForwarded, parameter.name) == 0) continue;
    if (parameter.name == "--work-dir") {
      parameter.help = "EC2: Where tasks and inputs go on an instance [on its root disk]";
    } else if (parameter.name == "--input-cache") {
      parameter.help = "EC2: How much an instance keeps of inputs that no task uses [10GiB]";
    }
    parameter.accept = [check = parameter.accept, &typed = typed_[parameter.name],
                        is_switch = parameter.value_name.empty()](std::string_view text) {
      typed.emplace_back(is_switch ? "" : text);
      return check(text);
    };
    syntax.parameters.push_back(std::move(parameter));
  }
}

Result<> QueueFlags::fit_to_provider(pb::QueueSpec& spec) const {
  pb::QueueLimits& limits = *spec.mutable_limits();
  if (spec.manager() != pb::WorkerConfig::EC2) {
    if (!recipe_.any_given().empty()) return fail("{} is only for `ec2`", recipe_.any_given());
    for (const char* name : {"--work-dir", "--input-cache"}) {
      if (!typed_.at(name).empty()) return fail("{} is only for `ec2`", name);
    }
    if (!limits.has_max_workers_per_alloc()) limits.set_max_workers_per_alloc(1);
    return {};
  }
  if (!manager_args_.empty()) {
    return fail("EC2 takes no arguments after `--`; put other settings in a --launch-template");
  }
  *spec.mutable_recipe() = TRY(recipe_.make_recipe());
  for (const std::string& path : typed_.at("--work-dir")) {
    if (!path.starts_with('/')) {
      return fail("--work-dir is a path on the instances, so it must be absolute");
    }
  }
  if (spec.recipe().has_shared_disk() && !typed_.at("--input-cache").empty()) {
    io::log(Level::warn, "--input-cache does nothing with --shared-disk, since no inputs are sent");
  }
  if (!limits.has_max_workers_per_alloc()) limits.set_max_workers_per_alloc(kDefaultLaunchSize);
  if (!limits.has_max_worker_count()) {
    limits.set_max_worker_count(kDefaultInstanceCap);
    io::log(Level::info, "The queue runs at most {} instances; --max-worker-count changes that",
            kDefaultInstanceCap);
  }
  return {};
}

Result<pb::QueueSpec> QueueFlags::make_spec() const {
  pb::QueueSpec spec = spec_;
  spec.set_token(raw(make_token()));
  TRY(fit_to_provider(spec));
  spec.mutable_manager_args()->Add(manager_args_.begin(), manager_args_.end());
  *spec.mutable_declared() = TRY(worker_.declared_hardware());
  spec.set_min_utilization(worker_.min_utilization());
  auto typed = typed_;
  if (spec.min_utilization() == 0) typed.erase("--min-utilization");
  if (typed["--on-server-lost"].empty()) typed["--on-server-lost"] = {"wait"};
  for (const char* name : kForwarded) {
    for (const std::string& value : typed[name]) {
      spec.add_worker_flags()->set_name(name);
      spec.mutable_worker_flags()->rbegin()->set_value(value);
    }
  }
  TRY(core::validate(spec));

  if (spec.declared().resources().empty()) {
    io::log(Level::warn,
            "Without --cpus or --resource, the queue asks for a single worker at first, to learn "
            "what its nodes have");
  }
  if (const Duration walltime{spec.limits().walltime()}; walltime < 1min) {
    io::log(Level::warn,
            "The time limit is only {}; a bare number is seconds, and minutes are written like 30m",
            format_duration(walltime));
  }
  if (Duration{spec.limits().idle_timeout()} > kLongIdleTimeout) {
    io::log(Level::warn,
            "Idle workers will hold their nodes for {}; a shorter --idle-timeout wastes less",
            format_duration(Duration{spec.limits().idle_timeout()}));
  }
  return spec;
}

Result<core::Tuning> read_tuning() {
  core::Tuning tuning;
  for (const auto& [name, target] : {std::pair{"SCHEDULE_TICK_INTERVAL", &tuning.tick},
                                     {"MAX_SCHEDULE_DELAY", &tuning.longest_delay},
                                     {"MANAGER_LAG", &tuning.lag},
                                     {"CALL_TIMEOUT", &tuning.call_timeout},
                                     {"BOOT_TIMEOUT", &tuning.boot_timeout}}) {
    *target =
        TRY(setting(fmt::format("AUTOALLOC_{}_MS", name), parse_milliseconds)).value_or(*target);
  }
  tuning.refresh_interval = TRY(setting("AUTOALLOC_REFRESH_INTERVAL_MS", parse_milliseconds));
  if (const auto most = TRY(setting("AUTOALLOC_MAX_ALLOCATION_FAILS", parse_at_least_one))) {
    tuning.most_boot_failures = tuning.most_instance_failures = *most;
  }
  return tuning;
}

}  // namespace towline::app
