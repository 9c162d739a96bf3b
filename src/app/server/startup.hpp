// Everything that a server does before it serves: choosing its run, locking it, replaying its
// journal, opening its ports and telling the world where they are.
#pragma once

#include <optional>
#include <string>

#include "app/http/web_server.hpp"
#include "core/cards/terms.hpp"
#include "core/fleet/tuning.hpp"
#include "core/model/lease.hpp"
#include "host/store/access_file.hpp"
#include "host/store/journal_file.hpp"
#include "host/store/lock_file.hpp"
#include "host/store/server_dir.hpp"
#include "io/tcp.hpp"
#include "link/net/settings.hpp"

namespace towline::app {

struct DoorSettings {
  std::optional<std::uint16_t> port;
  bool is_unauthenticated = false;
};

struct ServerSettings {
  std::optional<std::string> host;
  DoorSettings client;
  DoorSettings worker;
  std::optional<std::string> access_file;  // To take the uid, hosts, ports and keys from.
  link::InterfaceFilter interfaces;
  std::optional<std::string> journal;
  bool fresh = false;
  bool resume = false;
  Duration reconnect_timeout = core::kDefaultReconnectTimeout;
  std::optional<Duration> idle_timeout;  // For workers that set none.
  // Set for a background server: one on loopback, with a worker of its own.
  std::optional<Duration> sleep_after;
  core::Tuning tuning;
  Duration lease_wait = core::kDefaultLeaseWait;
  std::optional<WebAddress> metrics;
};

struct StartedServer {
  host::LockFile directory_lock;
  host::LockFile journal_lock;
  host::RunDir run;
  std::string journal_path;
  core::State state;
  std::string server_uid;
  host::Door client;
  host::Door worker;
  io::Fd client_listener;
  io::Fd worker_listener;
  std::vector<Nic> nics;

  [[nodiscard]] host::Access access() const;
};

Result<StartedServer> start_up(const host::ServerDir& dir, const ServerSettings& settings,
                               host::JournalFile& journal);

}  // namespace towline::app
