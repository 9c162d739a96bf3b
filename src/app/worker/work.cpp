#include "app/worker/work.hpp"

#include <unistd.h>

#include <csignal>

#include "app/client/client.hpp"
#include "app/worker/will.hpp"
#include "host/machine.hpp"
#include "host/process/task_runner.hpp"
#include "io/log.hpp"
#include "io/system.hpp"
#include "link/net/transport.hpp"
#include "node/roles.hpp"
#include "node/worker_node.hpp"

namespace towline::app {
namespace {

core::WorkerExit drive(io::EventLoop& loop, const host::ServerDir& dir, core::Worker& worker,
                       const std::function<void(const core::WorkerEffects&)>& carry_out) {
  link::Transport transport{loop, make_locator(dir, node::kWorkerRole, Wake::never)};
  node::Uplink uplink{io::instant(), transport.endpoint(), node::dial_options_for(worker.config())};
  while (true) {
    const core::WorkerEffects effects = node::step_worker(io::now(), uplink, worker);
    carry_out(effects);
    if (effects.exit) {
      transport.close();
      return *effects.exit;
    }
    transport.wait(worker.next_deadline());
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

}  // namespace

Result<> work(const host::ServerDir& dir, pb::WorkerConfig config,
              const std::function<void(const pb::WorkerInfo&)>& on_registered) {
  const Token token = make_token();
  host::Keeper keeper = TRY(host::Keeper::start());
  keeper.bequeath(will_of_worker(dir, token));
  io::raise_open_file_limit();  // Only now, so that tasks have the limit that the user set.
  std::signal(SIGPIPE, SIG_IGN);
  config.set_pid(static_cast<std::uint32_t>(::getpid()));
  config.set_keeper_pid(static_cast<std::uint32_t>(keeper.pid()));
  config.set_pid_space(host::pid_space());

  io::EventLoop loop;
  core::Worker worker{io::instant(), token, std::move(config), io::program_path()};
  loop.on_signals({SIGINT, SIGTERM, SIGHUP, SIGTSTP}, [&](int signal) {
    worker.shut_down(io::instant(), fmt::format("it got signal {}", signal), false);
  });
  const io::BackgroundLog log;
  io::Watch keeper_watch{loop, keeper.socket(), io::Watch::For::reading, [&] {
                           keeper_watch.want(io::Watch::For::nothing);
                           worker.shut_down(io::instant(), "its keeper process was killed", true);
                         }};
  host::TaskRunner runner{loop,
                          keeper,
                          {.on_output = std::bind_front(&core::Worker::on_output, &worker),
                           .on_exit = [&](const Attempt& attempt, pb::Outcome outcome) {
                             worker.on_exit(io::instant(), attempt, std::move(outcome));
                           }}};

  const core::WorkerExit exit = drive(loop, dir, worker, [&](const core::WorkerEffects& effects) {
    if (effects.watchdog) keeper.kill_me_at(*effects.watchdog);
    for (const auto& [attempt, launch] : effects.start) runner.start(attempt, launch);
    for (const Attempt& attempt : effects.stop) runner.stop(attempt);
    for (const Attempt& attempt : effects.resume_output) runner.resume_output(attempt);
    for (const Note& note : effects.notes) io::log(note);
    if (effects.registered) on_registered(describe(*effects.registered, worker.config()));
  });
  if (!exit.owes_notice) keeper.dismiss();
  if (exit.is_failure) return fail("{}", exit.reason);
  io::log(Level::info, "The worker has ended, because {}", exit.reason);
  return {};
}

void report_death(const host::ServerDir& dir, Token worker) {
  io::EventLoop loop;
  core::Worker messenger = core::Worker::posthumous(io::instant(), worker);
  drive(loop, dir, messenger, [](const core::WorkerEffects& /*effects*/) {});
}

}  // namespace towline::app
