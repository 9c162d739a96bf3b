#include "app/worker/work.hpp"

#include <unistd.h>

#include <csignal>

#include "app/client/client.hpp"
#include "app/worker/will.hpp"
#include "host/cards/lease_door.hpp"
#include "host/ec2/spot_watch.hpp"
#include "host/files/porters.hpp"
#include "host/hardware/overview.hpp"
#include "host/machine.hpp"
#include "host/process/cgroup.hpp"
#include "host/process/notices.hpp"
#include "host/process/task_runner.hpp"
#include "host/stream/writer.hpp"
#include "io/files.hpp"
#include "io/log.hpp"
#include "io/system.hpp"
#include "link/net/transport.hpp"
#include "node/roles.hpp"
#include "node/worker_node.hpp"

namespace towline::app {
namespace {

// `carry_out` gives when it wants to be called again at the latest.
core::WorkerExit drive(io::EventLoop& loop, const host::ServerDir& dir,
                       const Networking& networking, core::Worker& worker,
                       const std::function<Deadline(core::WorkerEffects&)>& carry_out) {
  link::Transport transport{loop,
                            {.locate = make_locator(dir, node::kWorkerRole, Wake::never),
                             .interfaces = networking.interfaces}};
  node::Uplink uplink{io::instant(), transport.endpoint(),
                      node::dial_options_for(worker.config(), networking.recovery)};
  while (true) {
    core::WorkerEffects effects = node::step_worker(io::now(), uplink, worker);
    if (effects.sends_first) transport.act();
    const Deadline again_at = carry_out(effects);
    if (effects.exit) {
      transport.close();
      return *effects.exit;
    }
    transport.wait(earliest({worker.next_deadline(), again_at}));
  }
}

pb::WorkerInfo describe(WorkerId id, const pb::WorkerConfig& config) {
  pb::WorkerInfo info;
  info.set_id(raw(id));
  *info.mutable_config() = config;
  info.set_joined_at(to_unix_ns(io::now().wall));
  info.set_in_contact(true);
  return info;
}

// Gives what the paths of task directories begin with. Unless the user named the work directory,
// it exists only once a task has needed it.
Result<std::string> settle_work_dir(pb::WorkerConfig& config, host::Keeper& keeper) {
  const std::string mark = fmt::format("{:016x}", io::random_number());
  if (config.work_dir().empty()) {
    const std::string temp = io::environment_variable("TMPDIR").value_or("");
    const std::string root = io::absolute(temp.empty() ? "/tmp" : temp) + "/hq-worker" + mark;
    config.set_work_dir(root + "/work");
    keeper.remove_at_end(root);
    return config.work_dir() + "/t";
  }
  TRY(io::make_private_directory(config.work_dir()));
  std::string prefix = fmt::format("{}/t{}-", config.work_dir(), mark);
  keeper.remove_at_end(prefix);
  return prefix;
}

// Gives what the paths of tasks' private folders and of cached inputs begin with.
Result<std::string> settle_files_dir(const pb::WorkerConfig& config, const std::string& prefix) {
  if (!config.no_shared_disk()) return "";
  TRY(io::make_private_directory(prefix + "files"));
  return prefix + "files/";
}

void describe_process(pb::WorkerConfig& config, const host::Keeper& keeper) {
  config.set_pid(static_cast<std::uint32_t>(::getpid()));
  config.set_keeper_pid(static_cast<std::uint32_t>(keeper.pid()));
  config.set_pid_space(host::pid_space());
  config.set_knows_files(true);
  config.set_knows_terms(true);
  config.set_knows_policy(true);
  config.set_knows_own_specs(true);
}

pb::AgentConfig agent_config_of(const link::InterfaceFilter& filter) {
  pb::AgentConfig config;
  config.mutable_interfaces()->Add(filter.include.begin(), filter.include.end());
  config.mutable_exclude_interfaces()->Add(filter.exclude.begin(), filter.exclude.end());
  return config;
}

host::TaskRunner::Listener listener_for(core::Guest& guest) {
  return {.on_output =
              [&](const Attempt& /*attempt*/, pb::Piece::Kind kind, const std::string& data) {
                guest.on_output(kind, data);
                return true;
              },
          .on_exit = [&](const Attempt& /*attempt*/,
                         const pb::Outcome& outcome) { guest.on_exit(io::instant(), outcome); }};
}

void heed_spot_notices(const io::EventLoop& loop, core::Worker& worker) {
  if (worker.config().manager() != pb::WorkerConfig::EC2) return;
  host::watch_for_spot_notice(loop, [&](Instant leave_at) {
    worker.drain(leave_at, "EC2 is taking back this spot instance");
  });
}

// Carries out a worker's effects, and tells it what comes of them.
class Hands {
 public:
  Hands(io::EventLoop& loop, core::Worker& worker, host::Keeper& keeper, host::LeaseDoor& door)
      : loop_(loop), worker_(worker), keeper_(keeper), door_(door) {
    door_.listen(std::bind_front(&Hands::on_exit, this));
  }

  Deadline carry_out(core::WorkerEffects& effects) {
    const auto input_of = [&](const Attempt& attempt, const pb::Launch& launch) {
      return launch.has_stdin() ? effects.inputs.at(attempt) : nullptr;
    };
    if (effects.watchdog) keeper_.kill_me_at(*effects.watchdog);
    for (const auto& [attempt, launch] : effects.start) {
      if (launch.lease_secret() != 0) {
        door_.start(attempt, launch);
      } else {
        runner_.start(attempt, launch, input_of(attempt, launch));
      }
    }
    for (const core::SprintStart& sprint : effects.sprints.starts) {
      runner_.start(sprint, input_of(sprint.first, sprint.launch));
    }
    for (const core::SprintLineup& lineup : effects.sprints.lineups) runner_.line_up(lineup);
    if (effects.sprints.looks) runner_.look_at_sprints();
    for (const core::SprintId sprint : effects.cut) runner_.cut(sprint);
    const core::AgentEffects& agent = effects.agent;
    if (agent.start) agents_.start(agent.attempt, *agent.start, nullptr);
    if (agent.stop) agents_.stop(agent.attempt);
    for (core::StreamWrite& write : effects.write) streams_.write(std::move(write));
    for (core::disk::Job& job : effects.disk) porters_.start(std::move(job));
    using Kind = host::ShepherdOrder::Kind;
    for (const auto& [attempt, signal] : effects.signal) {
      runner_.order(attempt, {Kind::signal, static_cast<std::uint8_t>(signal)});
    }
    for (const core::DrainOrder& order : effects.drain) {
      runner_.order(order.attempt, {order.kills ? Kind::kill : Kind::begin_grace,
                                    static_cast<std::uint8_t>(order.signal)});
      door_.drain(order);
    }
    for (const Attempt& attempt : effects.stop) {
      runner_.stop(attempt);
      door_.stop(attempt);
    }
    for (const Attempt& attempt : effects.resume_output) runner_.resume_output(attempt);
    if (effects.polls_cards) poll_cards();
    for (const Note& note : effects.notes) io::log(note);
    const Deadline door_due_at = door_.next_deadline();
    door_.sweep(io::instant());
    return door_due_at;
  }

 private:
  void on_exit(const Attempt& attempt, pb::Outcome outcome) {
    worker_.on_exit(io::instant(), attempt, std::move(outcome));
  }

  void on_laps(core::SprintId sprint, const std::vector<core::Lap>& laps) {
    worker_.on_laps(io::now(), sprint, laps);
  }

  void on_sprint_end(core::SprintId sprint, const std::vector<core::Lap>& laps) {
    worker_.on_sprint_end(io::now(), sprint, laps);
  }

  void poll_cards() {
    drivers_.run(
        [cards = worker_.config().cards(), marks = door_.marks()] {
          return host::read_cards(cards, marks);
        },
        [this](const auto& readings) { worker_.on_card_readings(io::instant(), readings); });
  }

  io::EventLoop& loop_;
  core::Worker& worker_;
  host::Keeper& keeper_;
  host::LeaseDoor& door_;
  host::TaskRunner runner_{loop_,
                           keeper_,
                           {.on_output = std::bind_front(&core::Worker::on_output, &worker_),
                            .on_exit = std::bind_front(&Hands::on_exit, this),
                            .on_laps = std::bind_front(&Hands::on_laps, this),
                            .on_sprint_end = std::bind_front(&Hands::on_sprint_end, this)}};
  host::TaskRunner agents_{loop_, keeper_, listener_for(worker_.guest())};
  host::StreamWriter streams_{loop_, [this](const std::string& directory, const Result<>& written) {
                                worker_.on_written(io::instant(), directory, written);
                              }};
  host::Porters porters_{loop_, [this](std::uint64_t number, core::disk::Answer answer) {
                           worker_.on_disk_done(io::instant(), number, std::move(answer));
                         }};
  io::Background drivers_{loop_};
};

}  // namespace

Result<> work(const host::ServerDir& dir, pb::WorkerConfig config, const Networking& networking,
              const std::function<void(const pb::WorkerInfo&)>& on_registered) {
  const Token token = make_token();
  io::EventLoop loop;
  const std::string cgroup_prefix = TRY(host::claim_cgroup());
  host::Keeper keeper = TRY(host::Keeper::start());
  const std::string task_dir_prefix = TRY(settle_work_dir(config, keeper));
  const std::string files_prefix = TRY(settle_files_dir(config, task_dir_prefix));
  const std::unique_ptr<host::NoticeBox> notices = TRY(host::NoticeBox::open());
  const std::unique_ptr<host::LeaseDoor> door = TRY(host::LeaseDoor::open(loop));
  config.set_lease_door(door->address());
  keeper.bequeath(will_of_worker(dir, token, networking.interfaces));
  io::raise_open_file_limit();  // Only now, so that tasks have the limit that the user set.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  describe_process(config, keeper);
  *config.mutable_agent() = agent_config_of(networking.interfaces);

  core::Worker worker{io::instant(),
                      token,
                      std::move(config),
                      io::program_path(),
                      {notices->key_prefix(), task_dir_prefix, files_prefix, cgroup_prefix}};
  loop.on_signals({SIGINT, SIGTERM, SIGHUP, SIGTSTP}, [&](int signal) {
    // Slurm suspends a job with this, and then stops all its processes together.
    if (signal == SIGTSTP && worker.config().manager() == pb::WorkerConfig::SLURM) return;
    worker.shut_down(io::instant(), fmt::format("it got signal {}", signal), false);
  });
  const io::BackgroundLog log;
  io::Watch keeper_watch{loop, keeper.socket(), io::Watch::For::reading, [&] {
                           keeper_watch.want(io::Watch::For::nothing);
                           worker.shut_down(io::instant(), "its keeper process was killed", true);
                         }};
  Hands hands{loop, worker, keeper, *door};
  notices->listen(loop, std::bind_front(&core::Worker::on_notice, &worker));
  host::start_sampling(loop, worker.config(), std::bind_front(&core::Worker::on_overview, &worker));
  heed_spot_notices(loop, worker);

  const core::WorkerExit exit =
      drive(loop, dir, networking, worker, [&](core::WorkerEffects& effects) {
        const Deadline again_at = hands.carry_out(effects);
        if (effects.registered) on_registered(describe(*effects.registered, worker.config()));
        return again_at;
      });
  if (!exit.owes_notice) keeper.dismiss();
  if (exit.is_failure) return fail("{}", exit.reason);
  io::log(Level::info, "The worker has ended, because {}", exit.reason);
  return {};
}

void report_death(const host::ServerDir& dir, Token worker,
                  const link::InterfaceFilter& interfaces) {
  io::EventLoop loop;
  core::Worker messenger = core::Worker::posthumous(io::instant(), worker);
  drive(loop, dir, {interfaces}, messenger,
        [](const core::WorkerEffects& /*effects*/) { return Deadline{}; });
}

}  // namespace towline::app
