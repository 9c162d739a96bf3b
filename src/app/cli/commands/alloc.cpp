// towline alloc ...
#include <fcntl.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "app/cli/command.hpp"
#include "app/cli/input/queue_flags.hpp"
#include "app/cli/input/values.hpp"
#include "core/fleet/spec.hpp"
#include "host/boot/bundle.hpp"
#include "host/boot/server_host.hpp"
#include "io/files.hpp"
#include "io/log.hpp"

namespace towline::app {
namespace {

using Verb = pb::FleetRequest;

Result<pb::FleetReply> ask_fleet(Context& context, Verb::Verb verb, pb::FleetRequest about) {
  pb::Request request;
  about.set_verb(verb);
  *request.mutable_fleet() = std::move(about);
  return TRY(context.client().call(std::move(request))).fleet();
}

// What EC2's check cannot see, and what would otherwise show only as instances that never join.
Result<> tell_what_instances_need(Context& context, const pb::Recipe& recipe) {
  const pb::ServerInfo info = TRY(context.client().describe_server());
  // A client's copy of the file may lack the worker's door.
  host::Access server =
      host::read_access_file(context.dir.run_to_join().access_file()).value_or(host::Access{});
  server.worker = {.host = info.worker_host(),
                   .port = static_cast<std::uint16_t>(info.worker_port())};
  const host::ServerHosts way = host::server_hosts_for(recipe, server);
  io::log(Level::info, "Instances must reach TCP port {} of {}", way.port,
          fmt::join(way.hosts, " or "));
  if (way.are_all_loopback()) {
    io::log(Level::warn,
            "To an instance, {} is the instance itself; unless a tunnel begins there, give the "
            "server's name or address with --server-host",
            way.hosts.front());
  }
  if (const std::string glibc = host::least_glibc(); recipe.program().empty() && !glibc.empty()) {
    io::log(Level::info,
            "The image needs glibc {} or later to run this program; for an older one, install "
            "Towline in it and give --program",
            glibc);
  }
  return {};
}

class DryRun : public Command {
 public:
  void declare(Syntax& syntax) override { flags_.declare(syntax); }

  Result<> run(Context& context) override {
    pb::FleetRequest request;
    *request.mutable_spec() = TRY(flags_.make_spec());
    TRY(ask_fleet(context, Verb::TRY, request));
    if (request.spec().has_recipe()) {
      TRY(tell_what_instances_need(context, request.spec().recipe()));
      io::log(Level::info, "EC2 would launch such instances; none was launched");
      return {};
    }
    io::log(Level::info, "{} took a trial allocation, which has been canceled",
            core::name_of(request.spec().manager()));
    return {};
  }

 private:
  QueueFlags flags_;
};

class AddQueue : public Command {
 public:
  void declare(Syntax& syntax) override {
    flags_.declare(syntax);
    syntax.flag("--no-dry-run", skips_trial_, "Do not submit and cancel a trial allocation first");
  }

  Result<> run(Context& context) override {
    pb::FleetRequest request;
    *request.mutable_spec() = TRY(flags_.make_spec());
    if (!skips_trial_) {
      const auto tried = ask_fleet(context, Verb::TRY, request);
      if (!tried) return fail("no queue was added: {}", tried.error().message);
    }
    if (request.spec().has_recipe()) {
      TRY(tell_what_instances_need(context, request.spec().recipe()));
    }
    const pb::FleetReply reply = TRY(ask_fleet(context, Verb::ADD, request));
    for (const pb::QueueInfo& added : reply.queues()) {
      io::log(Level::info, "Allocation queue {} was added, and {}", added.queue().id(),
              added.status());
    }
    return {};
  }

 private:
  QueueFlags flags_;
  bool skips_trial_ = false;
};

class ListQueues : public Command {
 public:
  Result<> run(Context& context) override {
    const pb::FleetReply reply = TRY(ask_fleet(context, Verb::LIST, {}));
    context.view.queue_list(std::vector(reply.queues().begin(), reply.queues().end()));
    return {};
  }
};

class QueueCommand : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.argument("QUEUE", queue_, parse_count, "The queue's id");
  }

 protected:
  Result<pb::FleetReply> ask(Context& context, Verb::Verb verb,
                             pb::FleetRequest request = {}) const {
    request.set_queue(queue_);
    return ask_fleet(context, verb, std::move(request));
  }

  Result<> change(Context& context, Verb::Verb verb, std::string_view done,
                  pb::FleetRequest request = {}) const {
    TRY(ask(context, verb, std::move(request)));
    io::log(Level::info, "Allocation queue {} was {}", queue_, done);
    return {};
  }

 private:
  std::uint32_t queue_ = 0;
};

class ShowQueue : public QueueCommand {
 public:
  void declare(Syntax& syntax) override {
    const auto parse_state = [](std::string_view text) {
      return parse_choice<pb::Allocation::State>(text, {{"queued", pb::Allocation::QUEUED},
                                                        {"running", pb::Allocation::RUNNING},
                                                        {"finished", pb::Allocation::FINISHED},
                                                        {"failed", pb::Allocation::FAILED}});
    };
    QueueCommand::declare(syntax);
    syntax.option("--filter", "queued|running|finished|failed", state_, parse_state,
                  "Only the allocations in this state");
  }

  Result<> run(Context& context) override {
    const pb::FleetReply reply = TRY(ask(context, Verb::SHOW));
    std::vector allocations(reply.allocations().begin(), reply.allocations().end());
    std::erase_if(allocations,
                  [&](const pb::Allocation& each) { return state_ && each.state() != *state_; });
    // The ids of instances are random.
    std::ranges::stable_sort(allocations, [](const auto& left, const auto& right) {
      return left.has_instance() ? left.number() < right.number() : left.id() < right.id();
    });
    for (const pb::QueueInfo& queue : reply.queues()) context.view.queue_info(queue, allocations);
    return {};
  }

 private:
  std::optional<pb::Allocation::State> state_;
};

class EditQueue : public QueueCommand {
 public:
  void declare(Syntax& syntax) override {
    QueueCommand::declare(syntax);
    declare_limits(syntax, limits_, false);
  }

  Result<> run(Context& context) override {
    if (limits_.ByteSizeLong() == 0) {
      return fail("name a limit to change; `alloc edit --help` lists them");
    }
    pb::FleetRequest request;
    *request.mutable_spec()->mutable_limits() = limits_;
    return change(context, Verb::EDIT, "changed", request);
  }

 private:
  pb::QueueLimits limits_;
};

class PauseQueue : public QueueCommand {
 public:
  Result<> run(Context& context) override { return change(context, Verb::PAUSE, "paused"); }
};

class ResumeQueue : public QueueCommand {
 public:
  Result<> run(Context& context) override { return change(context, Verb::RESUME, "resumed"); }
};

class RemoveQueue : public QueueCommand {
 public:
  void declare(Syntax& syntax) override {
    QueueCommand::declare(syntax);
    syntax.flag("--force", is_forced_, "Even if some of its allocations are running");
  }

  Result<> run(Context& context) override {
    pb::FleetRequest request;
    request.set_is_forced(is_forced_);
    return change(context, Verb::REMOVE, "removed", request);
  }

 private:
  bool is_forced_ = false;
};

class ShowLog : public Command {
 public:
  void declare(Syntax& syntax) override {
    const auto parse_stream = [](std::string_view text) {
      return parse_choice<std::string>(text, {{"stdout", "stdout"}, {"stderr", "stderr"}});
    };
    syntax.argument("ALLOC", id_, parse_path,
                    "The job's or instance's id, as `alloc info` shows it");
    syntax.argument("STREAM", stream_, parse_stream, "stdout or stderr");
  }

  Result<> run(Context& context) override {
    if (!context.view.allows_raw_output()) {
      return fail("`alloc log` has no JSON form; use --output-mode=cli");
    }
    pb::FleetRequest request;
    request.set_allocation(id_);
    const pb::FleetReply reply = TRY(ask_fleet(context, Verb::FIND, request));
    const auto latest =
        std::ranges::max_element(reply.allocations(), {}, &pb::Allocation::queued_at);
    if (latest == reply.allocations().end()) return fail("allocation {} is not found", id_);
    const std::string path = latest->directory() + "/" + stream_;
    if (!io::exists(path) && latest->has_instance()) {
      return fail(
          "{} does not exist; an instance sends its log as stderr when it ends, if it can "
          "reach the server",
          path);
    }
    if (!io::exists(path)) {
      return fail(
          "{} does not exist; Slurm makes it when the allocation starts, and PBS when it ends",
          path);
    }
    return io::read_in_pieces(TRY(io::open_file(path, O_RDONLY)), path,
                              [&](std::string_view piece) {
                                context.console.write(piece);
                                return context.console.flush();
                              });
  }

 private:
  std::string id_;
  std::string stream_;
};

}  // namespace

void add_alloc_commands(Commands& commands) {
  commands.push_back({"alloc", "Get workers from Slurm, PBS or EC2 as tasks need them"});
  add<AddQueue>(commands, "alloc add", "Add a queue, which submits allocations while tasks wait",
                "alloc add slurm --time-limit 4h --cpus 64 -- --partition=cpu --account=lab");
  add<DryRun>(commands, "alloc dry-run", "Submit one allocation as a queue would, and cancel it",
              "alloc dry-run pbs --time-limit 1h -- -q short");
  add<ListQueues>(commands, "alloc list", "List the queues", "alloc list");
  add<ShowQueue>(commands, "alloc info",
                 "Show a queue's allocations, and why it is or is not submitting",
                 "alloc info 1 --filter running");
  add<ShowLog>(commands, "alloc log", "Print what an allocation wrote", "alloc log 4711 stderr");
  add<EditQueue>(commands, "alloc edit", "Change a queue's limits",
                 "alloc edit 1 --backlog 4 --max-worker-count 32");
  add<PauseQueue>(commands, "alloc pause", "Stop submitting; allocations stay", "alloc pause 1");
  add<ResumeQueue>(commands, "alloc resume", "Submit again at once, after a pause or failures",
                   "alloc resume 1");
  add<RemoveQueue>(commands, "alloc remove", "Remove a queue, and cancel its allocations",
                   "alloc remove 1 --force");
}

}  // namespace towline::app
