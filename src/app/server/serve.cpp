#include "app/server/serve.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <list>

#include "app/boot/porch.hpp"
#include "app/client/locator.hpp"
#include "app/client/wake.hpp"
#include "app/server/chores.hpp"
#include "app/server/herald.hpp"
#include "app/server/metrics.hpp"
#include "app/server/providers.hpp"
#include "app/version.hpp"
#include "host/files/porters.hpp"
#include "host/machine.hpp"
#include "host/process/detached.hpp"
#include "io/heap.hpp"
#include "io/log.hpp"
#include "io/system.hpp"
#include "link/net/transport.hpp"
#include "node/roles.hpp"
#include "node/server_node.hpp"

namespace towline::app {
namespace {

constexpr Duration kRoundInterval = 250ms;
constexpr std::uint64_t kFewestOpenFiles = 19;  // Its own, a worker's and a command's.

// With fewer, the server would start, and then leave all who call it waiting.
Result<> claim_open_files() {
  const std::uint64_t limit = io::raise_open_file_limit();
  if (limit >= kFewestOpenFiles) return {};
  return fail("a server needs at least {} open files, and may have only {}; raise `ulimit -Hn`",
              kFewestOpenFiles, limit);
}

pb::ServerInfo describe(const StartedServer& started) {
  pb::ServerInfo info;
  info.set_uid(started.server_uid);
  info.set_client_host(started.client.host);
  info.set_client_port(started.client.port);
  info.set_worker_host(started.worker.host);
  info.set_worker_port(started.worker.port);
  info.set_version(std::string{kVersion});
  info.set_pid(static_cast<std::uint32_t>(::getpid()));
  info.set_started_at(to_unix_ns(io::now().wall));
  info.set_journal_path(started.journal_path);
  return info;
}

// Looks after the workers on this machine: notices their death, and gives a background server one.
class Caretaker {
 public:
  Caretaker(core::Server& server, host::ServerDir dir) : server_(server), dir_(std::move(dir)) {}

  // Gives when to come again, unless something happens first.
  Deadline make_round(Now now) {
    if (now.instant < next_round_) return next_round_;
    next_round_ = now.instant + kRoundInterval;
    const std::vector<WorkerId> unreachable = server_.unreachable_workers();
    for (const WorkerId id : unreachable) {
      const core::WorkerRecord& worker = server_.state().workers().at(id);
      if (host::is_proven_dead(worker.config, worker.joined_at)) server_.on_worker_dead(now, id);
    }
    if (own_worker_ != 0 && ::waitpid(own_worker_, nullptr, WNOHANG) != 0) own_worker_ = 0;
    if (server_.wants_own_worker() && own_worker_ == 0) start_own_worker();
    return unreachable.empty() && !server_.wants_own_worker() ? Deadline{} : next_round_;
  }

 private:
  void start_own_worker() {
    const auto pid = host::spawn_self(
        {io::program_path(), "--server-dir", dir_.path(), "--output-mode=quiet", "worker", "start"},
        {.err = STDERR_FILENO});
    if (!pid) io::log(Level::error, "{}", pid.error().message);
    own_worker_ = pid.value_or(0);
  }

  core::Server& server_;
  host::ServerDir dir_;
  pid_t own_worker_ = 0;
  Instant next_round_;
};

// Takes the readings, and shows them if a port was asked for.
class Gauges {
 public:
  Gauges(io::EventLoop& loop, const core::Server& server, const link::Endpoint& endpoint,
         io::Fd listener)
      : loop_(loop), server_(server), endpoint_(endpoint) {
    if (listener) web_.emplace(loop, std::move(listener), std::bind_front(&Gauges::reply_to, this));
  }

  void on_synced(Duration took) { syncs_.add(took); }
  Deadline sweep(Instant now) { return web_ ? web_->sweep(now) : Deadline{}; }

 private:
  [[nodiscard]] WebReply reply_to(const WebRequest& request) const {
    if (request.head.path != std::vector<std::string>{"metrics"}) {
      return {http::kNotFound, "The metrics are at /metrics.\n"};
    }
    Readings readings{server_.state(), server_.census(), started_at_, loop_.steps(), syncs_};
    node::count_lanes(endpoint_, server_, readings.census);
    return {http::kOk, metrics_text(readings), "text/plain; version=0.0.4; charset=utf-8"};
  }

  const io::EventLoop& loop_;
  const core::Server& server_;
  const link::Endpoint& endpoint_;
  WallTime started_at_ = io::now().wall;
  Histogram syncs_;
  std::optional<WebServer> web_;
};

Result<io::Fd> listen_for_metrics(const std::optional<WebAddress>& address) {
  if (!address) return io::Fd{};
  Result<io::Listener> listener = io::listen_at(address->ip, address->port);
  if (!listener) {
    return fail("{}; choose another --metrics-port or --metrics-address", listener.error().message);
  }
  io::log(Level::info, "The metrics are at {}/metrics",
          url_of(WebAddress{address->ip, listener->port}));
  return std::move(listener->socket);
}

core::Shutdown serve_until_exit(link::Transport& transport, core::Server& server,
                                host::JournalFile& journal, Caretaker& caretaker, Chores& chores,
                                Providers& providers, host::Porters& porters, Herald& herald,
                                Porch& porch, Gauges& gauges, io::HeapTrimmer& heap) {
  while (true) {
    core::ServerEffects effects = node::step_server(io::now(), transport.endpoint(), server);
    for (const Note& note : effects.notes) io::log(note);
    if (effects.exit) return *effects.exit;
    for (const core::Chore& chore : effects.chores) chores.start(chore);
    for (const core::ProviderCall& call : effects.calls) providers.start(call);
    for (const core::CloudCall& call : effects.cloud_calls) providers.start(call);
    for (core::disk::Job& job : effects.disk) porters.start(std::move(job));
    if (effects.write) {
      io::log(Level::debug, "Writing {} bytes to the journal", effects.write->size());
      journal.append(*std::move(effects.write),
                     [&, began = io::instant()](const Result<>& written) {
                       if (!written) {
                         return server.on_write_failed(io::now(), written.error().message);
                       }
                       gauges.on_synced(io::instant() - began);
                       server.on_written(io::now());
                       journal.compact_if_due(server.state().retained_bytes());
                     });
    }
    herald.advertise(transport.endpoint().advertised());
    const Deadline next_round = caretaker.make_round(io::now());
    transport.wait(earliest({server.next_deadline(), next_round, porch.sweep(io::instant()),
                             gauges.sweep(io::instant()), heap.sweep()}));
  }
}

}  // namespace

Result<core::Shutdown> serve(const host::ServerDir& dir, const ServerSettings& settings,
                             const std::function<void(const pb::ServerInfo&)>& on_ready) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file size is a full disk like any other.
  std::signal(SIGCHLD, SIG_DFL);  // If it was ignored, every sbatch would seem to succeed.
  TRY(claim_open_files());
  io::HeapTrimmer heap;
  io::Fd metrics_listener = TRY(listen_for_metrics(settings.metrics));
  io::EventLoop loop;
  host::JournalFile journal{loop};
  static std::list<StartedServer> until_exit;
  StartedServer& started = until_exit.emplace_back(TRY(start_up(dir, settings, journal)));
  const pb::ServerInfo info = describe(started);
  core::Server server{
      io::now(),
      std::move(started.state),
      {.info = info,
       .reconnect_timeout = settings.reconnect_timeout,
       .sleep_after = settings.sleep_after,
       .is_salvaged = journal.was_damaged(),
       .idle_timeout = settings.idle_timeout,
       .fleet = {settings.tuning, started.run.path() + "/autoalloc", io::random_number()},
       .lease_wait = settings.lease_wait}};

  loop.on_signals({SIGINT, SIGTERM, SIGHUP}, [&](int signal) {
    server.shut_down(io::now(), signal == SIGINT ? core::Shutdown::stop : core::Shutdown::suspend);
  });
  const auto bundler = std::make_shared<host::Bundler>();
  Porch porch{loop, server.state().queues(), started.access(), bundler};
  link::Transport transport{loop, {.interfaces = settings.interfaces}};
  transport.favour(node::kClientRole);
  transport.listen(std::move(started.client_listener), node::kClientRole,
                   credential_for(node::kClientRole, started.client));
  transport.admit_also(node::kLeaseRole,
                       credential_for(node::kLeaseRole, host::lease_door_of(started.client)));
  transport.listen(std::move(started.worker_listener), node::kWorkerRole,
                   credential_for(node::kWorkerRole, started.worker),
                   std::bind_front(&Porch::receive, &porch));
  if (settings.sleep_after) TRY(announce_awake(dir));
  on_ready(info);
  const io::BackgroundLog log;

  Caretaker caretaker{server, dir};
  Chores chores{loop, server, journal};
  Providers providers{
      loop,
      server,
      {io::program_path(), started.run.path(), io::environment_variable("RUST_LOG")},
      started.access(),
      bundler,
      settings.tuning.call_timeout};
  host::Porters porters{loop, [&](std::uint64_t number, core::disk::Answer answer) {
                          server.on_disk_done(io::now(), number, std::move(answer));
                        }};
  Herald herald{loop, started.run.access_file(), started.access()};
  Gauges gauges{loop, server, transport.endpoint(), std::move(metrics_listener)};
  const core::Shutdown how = serve_until_exit(transport, server, journal, caretaker, chores,
                                              providers, porters, herald, porch, gauges, heap);
  const Result<> ended = how == core::Shutdown::stop ? dir.end_run(started.run) : Result<>{};
  transport.close();
  return ended ? Result<core::Shutdown>{how} : std::unexpected(ended.error());
}

}  // namespace towline::app
