// How the transport comes by its connections: by dialing, and by accepting.
#include <sys/socket.h>

#include <algorithm>

#include "base/ids.hpp"
#include "io/log.hpp"
#include "io/system.hpp"
#include "io/tcp.hpp"
#include "link/net/transport.hpp"

namespace towline::link {
namespace {

constexpr Duration kAcceptPause = 100ms;
constexpr Duration kScanPause = 250ms;
constexpr int kAcceptsPerTurn = 16;

Fault fault_from(int error) {
  return {error == ECONNREFUSED ? Fault::Kind::refused : Fault::Kind::broken,
          io::error_text(error)};
}

}  // namespace

void Transport::on_interfaces(Result<std::vector<Nic>> nics) {
  if (nics) nics_ = *nics;
  if (!nics) scan_again_at_ = io::instant() + kScanPause;
  endpoint_.on_interfaces(io::instant(), std::move(nics));
}

// What stays on this host is always allowed.
bool Transport::may_use(const Path& path) const {
  if (options_.interfaces.is_empty() || path.remote.is_loopback()) return true;
  const auto local = path.local ? path.local : io::source_for(path.remote);
  return !local || std::ranges::any_of(nics_, [&](const Nic& nic) {
    return nic.address.ip == path.remote ||
           (nic.address.ip == local && options_.interfaces.allows(nic.name, local));
  });
}

void Transport::locate(LinkId link) {
  lookups_.erase(link);
  lookups_.try_emplace(link, loop_).first->second.run(lookup_, [this, link](auto peer) {
    lookups_.erase(link);
    endpoint_.on_located(io::instant(), link, std::move(peer));
  });
  prepare_tls();  // While the lookup's thread is at work.
}

void Transport::connect(LaneId lane, const std::shared_ptr<const Action::Destination>& to) {
  const ConnectionId id = by_lane_[lane] = last_id_ = successor(last_id_);
  Connection& connection = connections_[id];
  connection.lane = lane;
  connection.path = to->path;
  if (!may_use(to->path)) return fail(id, {{}, "it lies behind an interface that is ruled out"});
  io::Fd socket = io::start_connecting(to->path.remote, to->port, to->path.local);
  if (!socket) return fail(id, fault_from(errno));
  connection.connecting = std::move(socket);
  connection.connected.emplace(loop_, connection.connecting, io::Watch::For::writing,
                               [this, id, to] { on_connected(id, *to); });
}

void Transport::on_connected(ConnectionId id, const Action::Destination& to) {
  Connection& connection = connections_.at(id);
  connection.connected.reset();
  io::Fd socket = std::move(connection.connecting);
  if (const int error = io::connection_error(socket)) return fail(id, fault_from(error));
  io::log(Level::debug, "Connected to {}", to.path.remote.text(to.port));
  endpoint_.on_reached(io::instant(), connection.lane.value(), io::local_ip(socket));
  secure(id, std::move(socket), std::make_unique<Tls>(to.credential, options_.plain));
  on_ready(id);
}

void Transport::listen(io::Fd listener, Role role, Credential credential, SideDoor side_door) {
  Port& port = ports_.emplace_back();
  port.socket = std::move(listener);
  port.role = role;
  port.credential = std::move(credential);
  port.side_door = std::move(side_door);
  port.watch.emplace(loop_, port.socket, io::Watch::For::reading,
                     [this, &port] { on_acceptable(port); });
  if (role == favoured_) port.watch->hurry();
}

void Transport::on_acceptable(const Port& port) {
  for (int accepted = 0; accepted < kAcceptsPerTurn; ++accepted) {
    io::Fd socket = io::accept_from(port.socket);
    const bool is_out_of_files = !socket && (errno == EMFILE || errno == ENFILE);
    if (is_out_of_files && unproven_.empty()) set_accepting(false);
    if ((is_out_of_files && !unproven_.empty()) || unproven_.size() > kMostHandshakes) {
      remove(*unproven_.begin());
    }
    if (strangers_.size() > kMostStrangers) remove(*strangers_.begin());
    if (!socket) return;
    const Path path{io::local_ip(socket), io::remote_ip(socket)};
    if (!may_use(path)) continue;

    const ConnectionId id = last_id_ = successor(last_id_);
    Connection& connection = connections_[id];
    connection.unproven_role = port.role;
    connection.path = path;
    connection.is_favoured = port.role == favoured_;
    unproven_.insert(id);
    strangers_.insert(id);
    expiries_.set(id, io::instant() + kHandshakeTimeout);
    if (port.side_door) {
      connection.connecting = std::move(socket);
      connection.connected.emplace(loop_, connection.connecting, io::Watch::For::reading,
                                   [this, id, &port] { on_first_byte(id, port); });
    } else {
      begin_handshake(id, port, std::move(socket));
    }
  }
}

void Transport::on_first_byte(ConnectionId id, const Port& port) {
  Connection& connection = connections_.at(id);
  char first = 0;
  if (::recv(connection.connecting.get(), &first, 1, MSG_PEEK) < 0 && errno == EAGAIN) return;
  connection.connected.reset();
  io::Fd socket = std::move(connection.connecting);
  if (first == 'G' || first == 'P') {
    remove(id);
    return port.side_door(std::move(socket));
  }
  begin_handshake(id, port, std::move(socket));
  on_ready(id);
}

void Transport::begin_handshake(ConnectionId id, const Port& port, io::Fd socket) {
  const KeyFinder finder = std::bind_front(&Transport::find_key, this, id, std::cref(port));
  secure(id, std::move(socket), std::make_unique<Tls>(finder, options_.plain));
  if (port.role == favoured_) connections_.at(id).socket->hurry();
}

// Where peers may knock, an identity only picks the key, and a stranger fails on ours.
std::optional<std::string> Transport::find_key(ConnectionId id, const Port& port,
                                               std::string_view identity) {
  for (const auto& [role, credential] : port.guests) {
    if (identity != credential.identity) continue;
    connections_.at(id).unproven_role = role;
    return credential.key;
  }
  const bool is_own = identity == port.credential.identity;
  if (!is_own && options_.policy.own_port == 0) return std::nullopt;
  const auto dialed = is_own ? std::nullopt : endpoint_.key_dialed_as(identity);
  connections_.at(id).unproven_role = is_own ? port.role : kKnocker;
  return dialed.value_or(port.credential.key);
}

void Transport::set_accepting(bool is_accepting) {
  accept_again_at_ = is_accepting ? Deadline{} : io::instant() + kAcceptPause;
  for (Port& port : ports_) {
    port.watch->want(is_accepting ? io::Watch::For::reading : io::Watch::For::nothing);
  }
}

}  // namespace towline::link
