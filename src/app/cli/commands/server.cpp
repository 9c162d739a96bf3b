// towline server ...
#include <unistd.h>

#include <set>
#include <thread>

#include "app/cli/command.hpp"
#include "app/cli/input/lane_flags.hpp"
#include "app/cli/input/queue_flags.hpp"
#include "app/cli/input/values.hpp"
#include "app/client/wake.hpp"
#include "app/server/serve.hpp"
#include "app/version.hpp"
#include "host/process/detached.hpp"
#include "io/files.hpp"
#include "io/log.hpp"

namespace towline::app {
namespace {

constexpr Duration kDefaultSleepAfter = 20s;
constexpr Duration kTakeoverTime = 2s;

// Probes do not wake a background server, or they could never say that it is not running.
Result<pb::ServerInfo> probe(Context& context) {
  auto info = Client{context.loop, context.dir, Wake::never}.describe_server();
  if (info || !has_background_run(context.dir)) return info;
  return fail("the background server in {} is asleep; any job, task or worker command wakes it",
              context.dir.path());
}

// It would go to sleep by itself soon, and leave its run to us.
Result<> relieve_background_server(const host::ServerDir& dir) {
  if (is_asleep(dir)) return {};
  io::EventLoop loop;
  const Result<> asleep = Client{loop, dir, Wake::never}.send_to_sleep();
  if (asleep || asleep.error().message != core::kHasWork) return {};  // The lock decides.
  return fail(
      "the background server of `towline run` is at work in {}; wait for its jobs, or use another "
      "--server-dir",
      dir.path());
}

// With the program that is at our path now, so that a restart completes an upgrade.
std::unexpected<Error> become_next_server(std::vector<std::string> args) {
  std::erase(args, "--fresh");
  ::execv(io::program_path().c_str(), host::c_strings(args).data());
  ::execv("/proc/self/exe", host::c_strings(args).data());
  return io::fail_with_errno("cannot restart; `towline server start` resumes the run");
}

class ServerStart : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.option("--host", "NAME", settings_.host, parse_path,
                  "The name by which others reach this machine [its hostname]");
    syntax.option("--client-port", "PORT", settings_.client.port, parse_port,
                  "The port for commands [any free one]");
    syntax.option("--worker-port", "PORT", settings_.worker.port, parse_port,
                  "The port for workers [any free one]");
    interfaces_.declare(syntax);
    syntax.option("--metrics-port", "PORT", metrics_port_, parse_port,
                  "Serve metrics for Prometheus at /metrics on this port");
    syntax.option("--metrics-address", "IP", metrics_ip_, parse_address,
                  "Where that port is; 0.0.0.0 opens it to the network [127.0.0.1]");
    syntax.option("--journal", "PATH", settings_.journal, parse_path,
                  "Keep the journal here, and resume it if it exists");
    syntax.flag("--resume", settings_.resume, "Resume the last run although it was stopped");
    syntax.flag("--fresh", settings_.fresh,
                "Start a new run although the last one was interrupted");
    syntax.option("--reconnect-timeout", "TIME", settings_.reconnect_timeout, parse_timeout,
                  "How long workers run on without contact, unless they set their own [10m]");
    syntax.option("--idle-timeout", "TIME", settings_.idle_timeout, parse_duration,
                  "Stop workers that have had no task for this long, unless they set their own");
    syntax.option("--lease-wait", "TIME", settings_.lease_wait, parse_duration,
                  "How long `lease run` waits for cards, without a window or a --wait [2m]");
    syntax.option("--access-file", "PATH", settings_.access_file, parse_path,
                  "Take hosts, ports and keys from a file of `server generate-access`");
    syntax.flag("--disable-client-authentication-and-encryption",
                settings_.client.is_unauthenticated,
                "Let anyone who reaches the client port run commands as you");
    syntax.flag("--disable-worker-authentication-and-encryption",
                settings_.worker.is_unauthenticated,
                "Let anyone who reaches the worker port join as a worker");
    syntax.option("--journal-flush-period", "TIME", ignored_, parse_duration,
                  "Needless: every change is on disk before it is acknowledged");
    syntax.option("--scheduler-time-limit", "TIME", ignored_, parse_duration,
                  "Needless: planning never holds up the server");
    syntax.flag("--background", is_background_, "");
  }

  Result<> run(Context& context) override {
    settings_.interfaces =
        is_background_ ? link::InterfaceFilter{.include = {"lo"}} : TRY(interfaces_.make_filter());
    if (is_background_) {
      settings_.sleep_after =
          TRY(setting("SLEEP_AFTER", parse_timeout)).value_or(kDefaultSleepAfter);
    }
    if (metrics_ip_ && !metrics_port_) return fail("--metrics-address needs a --metrics-port");
    if (metrics_port_) settings_.metrics = {metrics_ip_.value_or(kLoopback), *metrics_port_};
    settings_.tuning = TRY(read_tuning());
    std::optional<host::LockFile> keeps_it_asleep;
    if (!is_background_ && has_background_run(context.dir)) {
      keeps_it_asleep = TRY(host::LockFile::wait_for(context.dir.wake_lock()));
      TRY(relieve_background_server(context.dir));
    }
    const core::Shutdown how = TRY(serve(context.dir, settings_, [&](const pb::ServerInfo& info) {
      keeps_it_asleep.reset();
      context.view.server(info, context.dir.path());
      std::ignore = context.console.flush();
    }));
    if (how == core::Shutdown::restart) return become_next_server(context.args);
    if (how == core::Shutdown::suspend) {
      io::log(
          Level::info,
          "The server has ended, and its workers run on; `towline server start` resumes the run");
    }
    return {};
  }

 private:
  ServerSettings settings_;
  InterfaceFlags interfaces_;
  std::optional<std::uint16_t> metrics_port_;
  std::optional<Ip> metrics_ip_;
  bool is_background_ = false;
  Duration ignored_{};
};

class ServerStop : public Command {
 public:
  Result<> run(Context& context) override { return context.client().stop_server(); }
};

class Restart : public Command {
 public:
  Result<> run(Context& context) override { return context.client().restart_server(); }
};

class ShowServer : public Command {
 public:
  Result<> run(Context& context) override {
    context.view.server(TRY(probe(context)), std::nullopt);
    return {};
  }
};

class ServerWait : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.option("--timeout", "TIME", timeout_, parse_duration, "When to give up [5m]");
  }

  Result<> run(Context& context) override {
    const Instant give_up_at = io::instant() + timeout_;
    // A `server start` that was launched just before us may be about to take over.
    const Instant settled_at = io::instant() + std::min(timeout_, kTakeoverTime);
    while (has_background_run(context.dir) && io::instant() < settled_at) {
      std::this_thread::sleep_for(10ms);
    }
    for (Duration pause = 10ms;; pause = std::min<Duration>(2 * pause, 500ms)) {
      const auto info = probe(context);
      if (info) break;
      const Duration left = give_up_at - io::instant();
      if (left <= 0s) {
        return fail("no answer within {}: {}", format_duration(timeout_), info.error().message);
      }
      std::this_thread::sleep_for(std::min(pause, left));
    }
    io::log(Level::info, "The server answers");
    return {};
  }

 private:
  Duration timeout_ = 5min;
};

class DebugDump : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.argument("PATH", path_, parse_path, "Where the server writes it, on its own machine");
  }

  Result<> run(Context& context) override {
    TRY(context.client().dump_server(io::absolute(path_)));
    io::log(Level::info, "The server has written {}", io::absolute(path_));
    return {};
  }

 private:
  std::string path_;
};

class GenerateAccess : public Command {
 public:
  void declare(Syntax& syntax) override {
    syntax.argument("FILE", path_, parse_path, "The whole file, for `server start --access-file`");
    syntax.option("--host", "NAME", host_, parse_path, "The server's name [this machine's]");
    client_.declare(syntax, "client");
    worker_.declare(syntax, "worker");
    syntax.option("--lease-file", "FILE", lease_file_, parse_path,
                  "Write a key that can only lease GPUs; alone, for the server that is running");
    for (Parameter& each : syntax.parameters) {
      if (each.is_required) each.is_waived = [this] { return lease_file_ && path_.empty(); };
    }
  }

  Result<> run(Context& context) override {
    if (path_.empty()) return write_for_current_run(context);
    if (client_.port == worker_.port) return fail("--client-port and --worker-port must differ");
    const std::string version{kVersion};
    const host::Door client = client_.make_door(host_);
    const host::Door worker = worker_.make_door(host_);
    std::vector<File> files{{path_, {version, host::make_server_uid(), client, worker}}};
    if (client_.file) files.push_back({*client_.file, {.version = version, .client = client}});
    if (worker_.file) files.push_back({*worker_.file, {.version = version, .worker = worker}});
    if (lease_file_) files.push_back(lease_file_for(client));
    return write_all_or_none(files);
  }

 private:
  struct File {
    std::string path;
    host::Access access;
  };

  [[nodiscard]] File lease_file_for(const host::Door& client) const {
    return {lease_file_.value(),
            {.version = std::string{kVersion}, .lease = host::lease_door_of(client)}};
  }

  Result<> write_for_current_run(const Context& context) const {
    if (has_background_run(context.dir)) {
      return fail("others cannot wake a background server; run `towline server start` first");
    }
    const auto access = host::read_access_file(context.dir.run_to_join().access_file());
    if (!access || !access->client) {
      return fail("{} has no client key to make it from; run `towline server start` first",
                  context.dir.path());
    }
    return write_all_or_none({lease_file_for(*access->client)});
  }

  static Result<> write_all_or_none(const std::vector<File>& files) {
    std::set<std::string> distinct;
    for (const auto& [path, access] : files) {
      if (io::exists(path)) return fail("{} exists, and its keys may be in use; remove it", path);
      if (!distinct.insert(io::resolved(path)).second) {
        return fail("{} is named twice; each file needs a path of its own", path);
      }
    }
    for (std::size_t at = 0; at < files.size(); ++at) {
      Result<> written = host::write_access_file(files[at].path, files[at].access);
      if (written) continue;
      for (std::size_t done = 0; done < at; ++done) ::unlink(files[done].path.c_str());
      return written;
    }
    for (const File& file : files) io::log(Level::info, "Wrote {}", file.path);
    return {};
  }

  static Result<std::uint16_t> parse_fixed_port(std::string_view text) {
    if (const auto port = parse_port(text); port && *port != 0) return *port;
    return fail("'{}' is not a whole number from 1 to {}", text, UINT16_MAX);
  }

  struct Side {
    void declare(Syntax& syntax, std::string_view role) {
      syntax
          .option(fmt::format("--{}-port", role), "PORT", port, parse_fixed_port,
                  fmt::format("The port for {}s", role))
          .is_required = true;
      syntax.option(fmt::format("--{}-host", role), "NAME", host, parse_path,
                    fmt::format("The name by which {}s reach the server [--host]", role));
      syntax.option(fmt::format("--{}-file", role), "FILE", file, parse_path,
                    fmt::format("Also write a file with only the {}s' key", role));
    }

    [[nodiscard]] host::Door make_door(const std::optional<std::string>& common_host) const {
      return {host.value_or(common_host.value_or(io::hostname())), port, host::make_key()};
    }

    std::uint16_t port = 0;
    std::optional<std::string> host;
    std::optional<std::string> file;
  };

  std::string path_;
  std::optional<std::string> host_;
  std::optional<std::string> lease_file_;
  Side client_;
  Side worker_;
};

}  // namespace

void add_server_commands(Commands& commands) {
  commands.push_back({"server", "Start, stop and inspect the process that keeps the jobs"});
  add<ServerStart>(commands, "server start", "Serve in the foreground, resuming an interrupted run",
                   "server start --host login1");
  add<ServerStop>(commands, "server stop", "End the run: workers stop their tasks and exit",
                  "server stop");
  add<Restart>(commands, "server restart", "Replace the server's process while tasks run on",
               "server restart");
  add<ShowServer>(commands, "server info", "Show the server, or fail if none answers",
                  "server info");
  add<ServerWait>(commands, "server wait", "Return when a server answers",
                  "server wait --timeout 30s");
  add<GenerateAccess>(commands, "server generate-access",
                      "Make keys for a server that starts later",
                      "server generate-access access.json --client-port 6789 --worker-port 6790");
  add<DebugDump>(commands, "server debug-dump", "Have the server write its state to a file",
                 "server debug-dump state.json");
}

}  // namespace towline::app
