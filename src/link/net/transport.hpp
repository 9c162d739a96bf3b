// Puts an endpoint on TCP and TLS, on the caller's event loop and thread.
#pragma once

#include <deque>
#include <list>
#include <map>
#include <memory>
#include <set>

#include "base/agenda.hpp"
#include "link/net/connector.hpp"
#include "link/net/secure_socket.hpp"
#include "link/protocol/endpoint.hpp"

namespace towline::link {

// What a peer without a key can cost. Past the count, the oldest handshake makes way.
inline constexpr Duration kHandshakeTimeout = 10s;
inline constexpr std::size_t kMostHandshakes = 1024;

class Transport {
 public:
  // `locate` is needed only for dialing.
  explicit Transport(io::EventLoop& loop, Locator locate = {});

  Endpoint& endpoint() { return endpoint_; }

  void listen(io::Fd listener, Role role, Credential credential);
  // Before listening. The links of this role, which should be few, go first when the process cannot
  // keep up.
  void favour(Role role) { favoured_ = role; }

  // Does what the endpoint asked, then runs the loop once, until `deadline` at the latest.
  void wait(Deadline deadline);

  // Stops listening, closes every link in order, and returns when that is done or has timed out.
  void close();

 private:
  enum class ConnectionId : std::uint64_t {};

  struct Connection {
    std::optional<LaneId> lane;  // None while an accepted peer is unproven, and when finishing.
    std::optional<Role> unproven_role;
    std::string peer_name;
    std::unique_ptr<Connector> connector;
    std::unique_ptr<SecureSocket> socket;
    bool is_favoured = false;
    bool is_backed_up = false;  // The endpoint may have more than the socket had room for.
  };

  struct Port {
    io::Fd socket;
    std::optional<io::Watch> watch;
  };

  void perform_all(std::size_t most_flushes);
  void perform(const Action& action);
  void on_acceptable(const Port& port, Role role, const Credential& credential);
  void on_connected(ConnectionId id, std::expected<io::Fd, Fault> socket);
  void secure(ConnectionId id, io::Fd socket, Tls::Side side, const Credential& credential);
  void on_ready(ConnectionId id);
  void flush(Connection& connection);
  void fail(ConnectionId id, const Fault& fault);
  void remove(ConnectionId id);
  void set_accepting(bool is_accepting);

  io::EventLoop& loop_;
  Locator locate_;
  Endpoint endpoint_;
  std::list<Port> ports_;
  std::optional<Role> favoured_;
  std::deque<LaneId> to_flush_;
  Deadline accept_again_at_;
  ConnectionId last_id_{};
  std::map<ConnectionId, Connection> connections_;
  std::map<LaneId, ConnectionId> by_lane_;
  std::set<ConnectionId> unproven_;  // Oldest first.
  Agenda<ConnectionId> expiries_;    // Of those that have no lane.
};

}  // namespace towline::link
