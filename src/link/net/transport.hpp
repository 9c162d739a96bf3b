// Puts an endpoint on TCP and TLS, on the caller's event loop and thread.
#pragma once

#include <deque>
#include <list>
#include <map>
#include <memory>
#include <set>

#include "base/agenda.hpp"
#include "link/net/interfaces.hpp"
#include "link/net/lookup.hpp"
#include "link/net/secure_socket.hpp"
#include "link/protocol/endpoint.hpp"

namespace towline::link {

// What a peer without a key can cost. Past either count, the oldest makes way. Those that have
// shown a key get more room, or a crowd of workers would keep undoing each other's handshakes.
inline constexpr Duration kHandshakeTimeout = 10s;
inline constexpr std::size_t kMostStrangers = 1024;
inline constexpr std::size_t kMostHandshakes = 8192;

struct TransportOptions {
  Locator locate;  // For links that are dialed without their peer's whereabouts.
  InterfaceFilter interfaces;
  Plain plain = Plain::refused;
  Policy policy;
};

class Transport {
 public:
  Transport(io::EventLoop& loop, TransportOptions options);

  Endpoint& endpoint() { return endpoint_; }

  // Takes over a connection that begins like HTTP, with all its bytes still unread.
  using SideDoor = std::function<void(io::Fd)>;
  void listen(io::Fd listener, Role role, Credential credential, SideDoor side_door = {});
  // The port that was last listened on takes this key too.
  void admit_also(Role role, Credential credential) {
    ports_.back().guests.emplace_back(role, std::move(credential));
  }
  // Before listening. The links of this role, which should be few, go first when the process cannot
  // keep up.
  void favour(Role role) { favoured_ = role; }

  // Does what the endpoint has asked.
  void act() { perform_all(SIZE_MAX); }
  // Does that, then runs the loop once, until `deadline` at the latest.
  void wait(Deadline deadline);
  // Reads the connection that last had something, without asking the loop.
  void read_latest();
  // When wait() should be called, if the loop has nothing to do before.
  [[nodiscard]] Deadline next_deadline() const;

  // Stops listening, closes every link in order, and returns when that is done or has timed out.
  void close();

 private:
  enum class ConnectionId : std::uint64_t {};

  struct Connection {
    std::optional<LaneId> lane;  // None while an accepted peer is unproven, and when finishing.
    std::optional<Role> unproven_role;
    Path path;
    io::Fd connecting;  // Or accepted, and waiting for its first byte.
    std::optional<io::Watch> connected;
    std::unique_ptr<SecureSocket> socket;
    bool is_favoured = false;
    bool is_backed_up = false;  // The endpoint may have more than the socket had room for.
  };

  struct Port {
    io::Fd socket;
    Role role{};
    Credential credential;
    std::vector<std::pair<Role, Credential>> guests;
    SideDoor side_door;
    std::optional<io::Watch> watch;
  };

  // transport.cpp: traffic.
  void perform_all(std::size_t most_flushes);
  void perform(const Action& action);
  void secure(ConnectionId id, io::Fd socket, std::unique_ptr<Tls> tls);
  void on_ready(ConnectionId id);
  void flush(Connection& connection);
  void fail(ConnectionId id, const Fault& fault);
  void remove(ConnectionId id);

  // connecting.cpp: where connections come from.
  void on_interfaces(Result<std::vector<Nic>> nics);
  [[nodiscard]] bool may_use(const Path& path) const;
  void locate(LinkId link);
  void connect(LaneId lane, const std::shared_ptr<const Action::Destination>& to);
  void on_connected(ConnectionId id, const Action::Destination& to);
  void on_acceptable(const Port& port);
  void on_first_byte(ConnectionId id, const Port& port);
  void begin_handshake(ConnectionId id, const Port& port, io::Fd socket);
  std::optional<std::string> find_key(ConnectionId id, const Port& port, std::string_view identity);
  void set_accepting(bool is_accepting);

  io::EventLoop& loop_;
  TransportOptions options_;
  Lookup lookup_;
  Endpoint endpoint_;
  std::vector<Nic> nics_;
  Deadline scan_again_at_;
  InterfaceWatch interfaces_;
  std::map<LinkId, io::Background> lookups_;
  std::list<Port> ports_;
  std::optional<Role> favoured_;
  std::deque<LaneId> to_flush_;
  Deadline accept_again_at_;
  ConnectionId last_id_{};
  ConnectionId latest_read_{};
  std::map<ConnectionId, Connection> connections_;
  std::map<LaneId, ConnectionId> by_lane_;
  std::set<ConnectionId> unproven_;   // Oldest first.
  std::set<ConnectionId> strangers_;  // Those of them that have shown no key.
  Agenda<ConnectionId> expiries_;     // Of those that have no lane.
  ReadBuffer buffer_;
};

}  // namespace towline::link
