#include "app/server/startup.hpp"

#include <unistd.h>

#include "app/version.hpp"
#include "base/text.hpp"
#include "io/files.hpp"
#include "io/log.hpp"
#include "io/system.hpp"
#include "link/net/interfaces.hpp"

namespace towline::app {
namespace {

using Mark = host::RunDir::Mark;

// None means that a new run is to begin.
Result<std::optional<host::RunDir>> run_to_resume(const host::ServerDir& dir,
                                                  const ServerSettings& settings) {
  if (settings.fresh && settings.journal && io::exists(*settings.journal)) {
    return fail("--fresh needs a journal that does not exist yet, and {} does; name another",
                *settings.journal);
  }
  if (settings.fresh) return std::nullopt;
  auto run = dir.current_run();
  if (!run && settings.resume) run = dir.newest_run();
  if (!run && settings.resume && !settings.journal) {
    io::log(Level::warn, "{} has no run to resume; starting a new one", dir.path());
  }
  if (run && settings.journal && io::resolved(run->journal()) != io::resolved(*settings.journal)) {
    return std::nullopt;
  }
  if (run && !settings.journal && !io::exists(run->journal())) {
    return fail(
        "the journal {} is missing, so its run cannot be resumed; bring it back, or start "
        "with --fresh",
        run->journal());
  }
  return run;
}

std::string host_to_advertise(const ServerSettings& settings,
                              const std::optional<host::Door>& preset,
                              const std::optional<host::Door>& before, bool was_background) {
  if (settings.host) return *settings.host;
  if (preset) return preset->host;
  if (settings.sleep_after) return "127.0.0.1";
  const bool still_holds = before && !was_background && io::names_this_machine(before->host);
  return still_holds ? before->host : io::hostname();
}

Result<host::Access> read_preset(const ServerSettings& settings) {
  if (!settings.access_file) return host::Access{};
  host::Access preset = TRY(host::read_access_file(*settings.access_file));
  if (preset.client && preset.worker) return preset;
  return fail("{} lacks the client's or the worker's part; the server needs the whole file",
              *settings.access_file);
}

std::string key_for(const DoorSettings& settings, const std::optional<host::Door>& before) {
  if (settings.is_unauthenticated) return host::public_key();
  return before && before->key != host::public_key() ? before->key : host::make_key();
}

// As preset, or else with the same key as before, and the same port if it can be had.
Result<std::pair<host::Door, io::Fd>> open_door(const std::string& host,
                                                const DoorSettings& settings,
                                                const std::optional<host::Door>& preset,
                                                const std::optional<host::Door>& before,
                                                bool loopback_only) {
  const auto port = preset ? settings.port.value_or(preset->port) : settings.port;
  auto listener = io::listen_on(port.value_or(before ? before->port : 0), loopback_only);
  if (!listener && !port) listener = io::listen_on(0, loopback_only);
  if (!listener) {
    return fail("{}; choose another, or leave the choice to Towline", listener.error().message);
  }
  return std::pair{
      host::Door{host, listener->port, preset ? preset->key : key_for(settings, before)},
      std::move(listener->socket)};
}

Result<host::LockFile> lock_journal(const std::string& path) {
  const std::string lock = path + ".lock";
  const std::string directory = path.substr(0, path.rfind('/') + 1) + ".";
  if (!io::exists(lock) && ::access(directory.c_str(), W_OK) != 0) {
    return io::fail_with_errno("cannot keep the journal at {}", path);
  }
  return host::LockFile::acquire(lock, "the journal " + path);
}

// The last step: from here on, others can find the server.
Result<> publish(const host::ServerDir& dir, const StartedServer& server,
                 const host::Access& before, bool is_background) {
  const host::Access access = server.access();
  if (access != before) TRY(host::write_access_file(server.run.access_file(), access));
  if (!io::exists(server.run.journal())) {
    TRY(io::replace_symlink(server.run.journal(), server.journal_path));
  }
  TRY(server.run.set(Mark::background, is_background));

  const auto interrupted = dir.current_run();
  if (interrupted && interrupted->path() != server.run.path()) {
    TRY(dir.end_run(*interrupted));
    io::log(Level::info, "The interrupted run is set aside; its jobs are in {}",
            interrupted->journal());
  }
  return dir.make_current(server.run);
}

std::vector<Nic> nics_to_advertise(const ServerSettings& settings) {
  auto nics = link::list_interfaces(settings.interfaces).value_or(std::vector<Nic>{});
  std::erase_if(nics, [](const Nic& nic) { return !nic.is_usable; });
  return nics;
}

}  // namespace

host::Access StartedServer::access() const {
  return {std::string{kVersion}, server_uid, client, worker, nics};
}

Result<StartedServer> start_up(const host::ServerDir& dir, const ServerSettings& settings,
                               host::JournalFile& journal) {
  const bool is_background = settings.sleep_after.has_value();
  const host::Access preset = TRY(read_preset(settings));
  TRY(io::make_private_directory(dir.path()));
  auto directory_lock =
      TRY(host::LockFile::acquire(dir.server_lock(), "the directory " + dir.path()));
  const auto resumed = TRY(run_to_resume(dir, settings));
  host::Access before;
  if (resumed) before = host::read_access_file(resumed->access_file()).value_or(host::Access{});

  const bool was_background = resumed && resumed->has(Mark::background);
  auto client =
      TRY(open_door(host_to_advertise(settings, preset.client, before.client, was_background),
                    settings.client, preset.client, before.client, is_background));
  auto worker =
      TRY(open_door(host_to_advertise(settings, preset.worker, before.worker, was_background),
                    settings.worker, preset.worker, before.worker, is_background));
  directory_lock.name_holder(dir.path(), client.first.port);

  // A journal of the user's is opened first, so that refusing it leaves no empty run behind.
  std::optional<host::RunDir> run = resumed;
  if (!run && !settings.journal) run = TRY(dir.make_run());
  const std::string path = io::resolved(settings.journal ? *settings.journal : run->journal());
  auto journal_lock = TRY(lock_journal(path));
  journal_lock.name_holder(dir.path(), client.first.port);
  auto opened = journal.open(path);
  if (!opened) ::unlink((path + ".lock").c_str());
  core::State state = TRY(std::move(opened));
  if (!run) run = TRY(dir.make_run());
  if (!state.jobs().empty() && !is_background) {
    io::log(Level::info, "Resuming {}, {} unfinished", counted(state.jobs().size(), "job"),
            state.unfinished_jobs().size());
  }

  std::string uid = state.server_uid().empty() ? before.server_uid : state.server_uid();
  if (uid.empty()) uid = preset.server_uid;
  if (uid.empty()) uid = host::make_server_uid();
  StartedServer server{.directory_lock = std::move(directory_lock),
                       .journal_lock = std::move(journal_lock),
                       .run = *run,
                       .journal_path = path,
                       .state = std::move(state),
                       .server_uid = std::move(uid),
                       .client = client.first,
                       .worker = worker.first,
                       .client_listener = std::move(client.second),
                       .worker_listener = std::move(worker.second),
                       .nics = nics_to_advertise(settings)};
  TRY(publish(dir, server, before, is_background));
  return server;
}

}  // namespace towline::app
