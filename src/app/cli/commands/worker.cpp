// towline worker ...
#include <algorithm>

#include "app/cli/commands/lookup.hpp"
#include "app/cli/input/lane_flags.hpp"
#include "app/cli/input/worker_flags.hpp"
#include "app/client/wake.hpp"
#include "app/worker/work.hpp"
#include "host/manager.hpp"
#include "io/log.hpp"
#include "io/system.hpp"

namespace towline::app {
namespace {

constexpr const char* kWorkersHelp = "Ids like 3 or 1-5,9, or `last`, or `all`";
constexpr Duration kPollInterval = 100ms;
constexpr Duration kStopTimeout = 5s;

bool is_connected(const pb::WorkerInfo& worker) { return worker.in_contact(); }

// `all` means those that are there.
Result<std::vector<pb::WorkerInfo>> find_workers_to_steer(Context& context,
                                                          const pb::Selector& selector,
                                                          IfMissing if_missing) {
  return selector.kind() == pb::Selector::ALL ? context.client().list_present_workers()
                                              : find_workers(context, selector, if_missing);
}

Result<std::uint64_t> steer_worker(Context& context, pb::Request::Steer::Verb verb,
                                   std::uint32_t id) {
  pb::Request::Steer order;
  order.set_verb(verb);
  order.set_id(id);
  return context.client().steer(std::move(order));
}

class WorkerStart : public Command {
 public:
  void declare(Syntax& syntax) override {
    flags_.declare(syntax);
    interfaces_.declare(syntax);
    recovery_.declare(syntax);
  }

  Result<> run(Context& context) override {
    if (stays_asleep(context.dir)) {
      return fail(
          "the background server in {} is asleep; for workers of your own, run `towline server "
          "start` first",
          context.dir.path());
    }
    const Networking networking{TRY(interfaces_.make_filter()), TRY(recovery_.make_recovery())};
    return work(context.dir, TRY(flags_.make_config()), networking,
                [&](const pb::WorkerInfo& info) {
                  context.view.worker_info({&info, 1}, false);
                  std::ignore = context.console.flush();
                });
  }

 private:
  WorkerFlags flags_;
  InterfaceFlags interfaces_;
  RecoveryFlags recovery_;
};

class WorkerStop : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.argument("WORKERS", workers_, parse_selector, kWorkersHelp);
    syntax.flag("--drain", drains_, "Start no more tasks there, and stop when the last has ended");
  }

  Result<> run(Context& context) override {
    const auto selected =
        TRY(find_workers_to_steer(context, workers_, drains_ ? IfMissing::fail : IfMissing::log));
    std::vector<WorkerId> live;
    IdSet ids;
    for (const pb::WorkerInfo& worker : selected) {
      if (!worker.has_departure()) {
        live.push_back(WorkerId{worker.id()});
        ids.append(worker.id());
      } else {
        io::log(Level::warn, "Worker {} has already ended", worker.id());
      }
    }
    if (drains_) return drain(context, live);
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
  static Result<> drain(Context& context, const std::vector<WorkerId>& workers) {
    for (const WorkerId worker : workers) {
      TRY(steer_worker(context, pb::Request::Steer::DRAIN, raw(worker)));
      io::log(Level::info, "Worker {} takes no more tasks, and stops when its last has ended",
              raw(worker));
    }
    return {};
  }

  pb::Selector workers_;
  bool drains_ = false;
};

class Unbench : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.argument("WORKERS", workers_, parse_selector, kWorkersHelp);
  }

  Result<> run(Context& context) override {
    const auto workers = TRY(find_workers_to_steer(context, workers_, IfMissing::fail));
    for (const pb::WorkerInfo& worker : workers) {
      if (workers_.kind() == pb::Selector::ALL && worker.bench().until() == 0) continue;
      const bool was_benched =
          TRY(steer_worker(context, pb::Request::Steer::UNBENCH, worker.id())) > 0;
      io::log(Level::info, "Worker {} {}", worker.id(),
              was_benched ? "takes tasks again" : "is not benched");
    }
    return {};
  }

 private:
  pb::Selector workers_;
};

class WorkerList : public Command {
 public:
  void declare(Syntax& syntax) override {
    const auto parse_filter = [](std::string_view text) {
      return parse_choice<bool>(text, {{"running", false}, {"offline", true}});
    };
    syntax.flag("--all", all_, "Also the workers that have ended");
    syntax.option("--filter", "running|offline", offline_, parse_filter, "Which to list [running]")
        .excludes("--all");
  }

  Result<> run(Context& context) override {
    auto workers = TRY(all_ || offline_ ? context.client().list_workers(select_all())
                                        : context.client().list_present_workers());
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

class ShowWorkers : public Command {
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

class Address : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.argument("ID", id_, parse_count, "The worker's id");
  }

  Result<> run(Context& context) override {
    const auto workers = TRY(context.client().list_workers(select_id(id_)));
    if (workers.empty()) return fail("worker {} is not found; `worker list --all` shows all", id_);
    context.view.stand_aside();
    context.console.line(workers.front().config().hostname());
    return {};
  }

 private:
  std::uint32_t id_ = 0;
};

class DetectHardware : public Command {
 public:
  void declare(Syntax& syntax) override { declare_hyper_threading(syntax, wishes_); }

  Result<> run(Context& context) override {
    const host::Allocation allocation = TRY(host::find_allocation(std::nullopt));
    context.view.hardware(TRY(detect_hardware(wishes_, allocation.manager)));
    return {};
  }

 private:
  core::HardwareWishes wishes_;
};

class WorkerWait : public Command {
 public:
  void declare(Syntax& syntax) override { syntax.argument("N", count_, parse_count, "How many"); }

  Result<> run(Context& context) override {
    while (true) {
      const Instant began = io::instant();
      const auto workers = TRY(context.client().list_present_workers(Client::kPatient));
      if (std::ranges::count_if(workers, is_connected) >= count_) return {};
      // Listing thousands takes the server's time from those that are registering.
      context.client().pause(std::clamp<Duration>(4 * (io::instant() - began), kPollInterval, 1s));
    }
  }

 private:
  std::uint32_t count_ = 0;
};

}  // namespace

void add_worker_commands(Commands& commands) {
  commands.push_back({"worker", "Start, stop and inspect the processes that run tasks"});
  add<WorkerStart>(commands, "worker start", "Offer this machine to the server, in the foreground",
                   "worker start --cpus 16 --resource 'licenses=sum(4)'");
  add<WorkerStop>(commands, "worker stop", "Stop workers; their tasks run again elsewhere",
                  "worker stop all");
  add<Unbench>(commands, "worker unbench", "Give tasks again to workers that had failed too many",
               "worker unbench 3");
  add<WorkerList>(commands, "worker list", "List the workers that have not ended",
                  "worker list --all");
  add<ShowWorkers>(commands, "worker info", "Show workers in detail", "worker info last");
  add<WorkerWait>(commands, "worker wait", "Return when enough workers are connected",
                  "worker wait 4");
  add<Address>(commands, "worker address", "Print a worker's hostname", "worker address 1");
  add<DetectHardware>(commands, "worker hwdetect", "Show what a worker would offer on this machine",
                      "worker hwdetect --no-hyper-threading");
  add_deploy_ssh_command(commands);
  add_join_command(commands);
}

}  // namespace towline::app
