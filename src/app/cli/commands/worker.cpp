// towline worker ...
#include <algorithm>

#include "app/cli/commands/lookup.hpp"
#include "app/client/wake.hpp"
#include "app/worker/work.hpp"
#include "host/machine.hpp"
#include "io/files.hpp"
#include "io/log.hpp"

namespace towline::app {
namespace {

constexpr const char* kWorkersHelp = "Ids like 3 or 1-5,9, or `last`, or `all`";
constexpr Duration kPollInterval = 100ms;
constexpr Duration kStopTimeout = 5s;

bool is_connected(const pb::WorkerInfo& worker) { return worker.in_contact(); }

Result<Duration> parse_heartbeat(std::string_view text) {
  const Duration span = TRY(parse_duration(text));
  if (span <= 150ms) return fail("it must be longer than 150ms");
  return span;
}

Result<pb::WorkerConfig::OnServerLost> parse_policy(std::string_view text) {
  using Config = pb::WorkerConfig;
  return parse_choice<Config::OnServerLost>(
      text,
      {{"wait", Config::WAIT}, {"stop", Config::STOP}, {"finish-running", Config::FINISH_RUNNING}});
}

class Start : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.option("--cpus", "N", cpus_, parse_cpu_count,
                  "How many cpus to offer [those that it may run on]");
    syntax.option("--hostname", "NAME", hostname_, parse_path,
                  "The name to go by [this machine's]");
    syntax.option("--on-server-lost", "WHAT", policy_, parse_policy,
                  "wait, stop or finish-running [wait]");
    syntax.option("--reconnect-timeout", "TIME", reconnect_timeout_, parse_timeout,
                  "How long to try to reach the server, tasks running on [the server's, 10m]");
    syntax.option("--heartbeat", "TIME", heartbeat_, parse_heartbeat,
                  "Unless it waits, the worker gives up after two silent ones [8s]");
  }

  Result<> run(Context& context) override {
    if (stays_asleep(context.dir)) {
      return fail(
          "the background server in {} is asleep; for workers of your own, run `towline server "
          "start` first",
          context.dir.path());
    }
    pb::WorkerConfig config;
    config.set_hostname(hostname_.value_or(io::hostname()));
    config.set_group("default");
    config.set_work_dir(io::current_directory().value_or(""));
    config.set_on_server_lost(policy_);
    config.set_reconnect_timeout(reconnect_timeout_.count());
    config.set_heartbeat(heartbeat_.count());
    config.set_cpus_detected(!cpus_);
    for (std::uint32_t cpu = 0; cpu < cpus_.value_or(0); ++cpu) config.add_cpus(cpu);
    if (!cpus_) {
      for (const std::uint32_t cpu : host::usable_cpus()) config.add_cpus(cpu);
    }
    return work(context.dir, std::move(config), [&](const pb::WorkerInfo& info) {
      context.view.worker_info({&info, 1}, false);
      std::ignore = context.console.flush();
    });
  }

 private:
  std::optional<std::uint32_t> cpus_;
  std::optional<std::string> hostname_;
  pb::WorkerConfig::OnServerLost policy_ = pb::WorkerConfig::WAIT;
  Duration reconnect_timeout_{};
  Duration heartbeat_ = 8s;
};

class Stop : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.argument("WORKERS", workers_, parse_selector, kWorkersHelp);
  }

  Result<> run(Context& context) override {
    const auto selected = TRY(find_workers(context, workers_));
    std::vector<WorkerId> live;
    IdSet ids;
    for (const pb::WorkerInfo& worker : selected) {
      if (!worker.has_departure()) {
        live.push_back(WorkerId{worker.id()});
        ids.append(worker.id());
      } else if (workers_.kind() != pb::Selector::ALL) {
        io::log(Level::warn, "Worker {} has already ended", worker.id());
      }
    }
    TRY(context.client().stop_workers(live));

    auto stopping = TRY(context.client().list_workers(select_ids(ids)));
    for (const Instant end = io::instant() + kStopTimeout;
         std::ranges::any_of(stopping, is_connected) && io::instant() < end;) {
      context.client().pause(kPollInterval / 4);
      stopping = TRY(context.client().list_workers(select_ids(ids)));
    }
    for (const pb::WorkerInfo& worker : stopping) {
      io::log(Level::info, "Worker {} {}", worker.id(),
              worker.has_departure() ? "stopped" : "will stop as soon as it hears");
    }
    return {};
  }

 private:
  pb::Selector workers_;
};

class List : public Command {
 public:
  void declare(Syntax& syntax) override {
    const auto parse_filter = [](std::string_view text) {
      return parse_choice<bool>(text, {{"running", false}, {"offline", true}});
    };
    syntax.flag("--all", all_, "Also the workers that have ended");
    syntax.option("--filter", "WHICH", offline_, parse_filter, "running or offline [running]")
        .excludes("--all");
  }

  Result<> run(Context& context) override {
    auto workers = TRY(find_workers(context, select_all()));
    std::erase_if(workers, [&](const pb::WorkerInfo& worker) {
      return !all_ && worker.has_departure() != offline_;
    });
    context.view.worker_list(workers);
    return {};
  }

 private:
  bool all_ = false;
  bool offline_ = false;
};

class Info : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.argument("WORKERS", workers_, parse_selector, kWorkersHelp);
  }

  Result<> run(Context& context) override {
    const auto workers = TRY(find_workers(context, workers_));
    context.view.worker_info(workers, true);
    return {};
  }

 private:
  pb::Selector workers_;
};

class Wait : public Command {
 public:
  void declare(Syntax& syntax) override { syntax.argument("N", count_, parse_count, "How many"); }

  Result<> run(Context& context) override {
    while (true) {
      const auto workers = TRY(context.client().list_workers(select_all(), Client::kPatient));
      if (std::ranges::count_if(workers, is_connected) >= count_) return {};
      context.client().pause(kPollInterval);
    }
  }

 private:
  std::uint32_t count_ = 0;
};

}  // namespace

void add_worker_commands(Commands& commands) {
  commands.push_back({"worker", "Start, stop and inspect the processes that run tasks"});
  add<Start>(commands, "worker start", "Offer this machine's cpus to the server, in the foreground",
             "worker start --cpus 16");
  add<Stop>(commands, "worker stop", "Stop workers; their tasks run again elsewhere",
            "worker stop all");
  add<List>(commands, "worker list", "List the workers that have not ended", "worker list --all");
  add<Info>(commands, "worker info", "Show workers in detail", "worker info last");
  add<Wait>(commands, "worker wait", "Return when enough workers are connected", "worker wait 4");
}

}  // namespace towline::app
