#include "link/net/transport.hpp"

#include "base/containers.hpp"
#include "base/ids.hpp"
#include "io/log.hpp"
#include "io/system.hpp"

namespace towline::link {
namespace {

constexpr Duration kFinishTimeout = 500ms;
constexpr Duration kAcceptPause = 100ms;
constexpr int kAcceptsPerTurn = 16;
// A server can have something to write to each of thousands of peers.
constexpr std::size_t kFlushesPerTurn = 48;
constexpr std::size_t kBytesPerWrite = std::size_t{128} * 1024;

}  // namespace

Transport::Transport(io::EventLoop& loop, Locator locate)
    : loop_(loop), locate_(std::move(locate)), endpoint_(io::random_number()) {}

void Transport::listen(io::Fd listener, Role role, Credential credential) {
  Port& port = ports_.emplace_back();
  port.socket = std::move(listener);
  port.watch.emplace(loop_, port.socket, io::Watch::For::reading,
                     [this, &port, role, credential = std::move(credential)] {
                       on_acceptable(port, role, credential);
                     });
  if (role == favoured_) port.watch->hurry();
}

void Transport::wait(Deadline deadline) {
  perform_all(kFlushesPerTurn);
  const bool has_work = endpoint_.has_events() || !to_flush_.empty();
  loop_.wait(earliest({deadline, has_work ? Instant{} : endpoint_.next_deadline(), expiries_.next(),
                       accept_again_at_}));

  const Instant now = io::instant();
  endpoint_.on_deadline(now);
  while (const auto id = expiries_.take_due(now)) remove(*id);
  if (is_due(accept_again_at_, now)) set_accepting(true);
}

void Transport::close() {
  ports_.clear();
  while (!unproven_.empty()) remove(*unproven_.begin());
  while (true) {
    // What still arrives has no reader, but the peer's close is behind it.
    while (const auto event = endpoint_.next_event()) {
      while (endpoint_.receive(io::instant(), event->link)) continue;
    }
    endpoint_.close_all(io::instant());
    perform_all(SIZE_MAX);
    if (connections_.empty()) return;
    wait(std::nullopt);
  }
}

void Transport::perform_all(std::size_t most_flushes) {
  for (std::size_t flushes = 0;; ++flushes) {
    while (const auto action = endpoint_.next_action()) {
      const ConnectionId* id = find_in(by_lane_, action->lane);
      const bool can_wait = action->kind == Action::Kind::flush && id != nullptr && favoured_ &&
                            !connections_.at(*id).is_favoured;
      can_wait ? to_flush_.push_back(action->lane) : perform(*action);
    }
    const auto lane = flushes < most_flushes ? take_front(to_flush_) : std::nullopt;
    if (!lane) return;
    perform({Action::Kind::flush, *lane});
  }
}

void Transport::perform(const Action& action) {
  if (action.kind == Action::Kind::connect) {
    const ConnectionId id = by_lane_[action.lane] = last_id_ = successor(last_id_);
    connections_[id].lane = action.lane;
    connections_[id].connector = std::make_unique<Connector>(
        loop_, locate_, [this, id](auto socket) { on_connected(id, std::move(socket)); });
    return;
  }
  const ConnectionId* found = find_in(by_lane_, action.lane);
  if (found == nullptr) return;
  const ConnectionId id = *found;
  Connection& connection = connections_.at(id);
  if (action.kind == Action::Kind::flush) {
    flush(connection);
  } else if (action.kind == Action::Kind::finish) {
    connection.socket->write(action.last_bytes);
    connection.socket->finish();
    connection.lane.reset();
    by_lane_.erase(action.lane);
    expiries_.set(id, io::instant() + kFinishTimeout);
  } else {
    remove(id);
  }
}

void Transport::on_acceptable(const Port& port, Role role, const Credential& credential) {
  for (int accepted = 0; accepted < kAcceptsPerTurn; ++accepted) {
    io::Fd socket = io::accept_from(port.socket);
    const bool is_out_of_files = !socket && (errno == EMFILE || errno == ENFILE);
    if (is_out_of_files && unproven_.empty()) set_accepting(false);
    if ((is_out_of_files && !unproven_.empty()) || unproven_.size() > kMostHandshakes) {
      remove(*unproven_.begin());
    }
    if (!socket) return;

    const ConnectionId id = last_id_ = successor(last_id_);
    connections_[id].unproven_role = role;
    connections_[id].peer_name = io::peer_name(socket);
    unproven_.insert(id);
    expiries_.set(id, io::instant() + kHandshakeTimeout);
    secure(id, std::move(socket), Tls::Side::acceptor, credential);
    connections_[id].is_favoured = role == favoured_;
    if (role == favoured_) connections_[id].socket->hurry();
  }
}

void Transport::set_accepting(bool is_accepting) {
  accept_again_at_ = is_accepting ? Deadline{} : io::instant() + kAcceptPause;
  for (Port& port : ports_) {
    port.watch->want(is_accepting ? io::Watch::For::reading : io::Watch::For::nothing);
  }
}

void Transport::on_connected(ConnectionId id, std::expected<io::Fd, Fault> socket) {
  if (!socket) return fail(id, socket.error());
  Connection& connection = connections_.at(id);
  const Target target = std::exchange(connection.connector, nullptr)->target();
  connection.peer_name = target.name();
  io::log(Level::debug, "Connected to {}", target.name());
  secure(id, *std::move(socket), Tls::Side::dialer, target.credential);
  on_ready(id);
}

void Transport::secure(ConnectionId id, io::Fd socket, Tls::Side side,
                       const Credential& credential) {
  connections_.at(id).socket = std::make_unique<SecureSocket>(
      loop_, std::move(socket), side, credential, [this, id] { on_ready(id); });
}

void Transport::on_ready(ConnectionId id) {
  Connection& connection = connections_.at(id);
  const bool was_established = connection.socket->is_established();
  auto plain = connection.socket->read();
  if (!plain) {
    return fail(id, {plain.error().kind,
                     fmt::format("{}: {}", connection.peer_name, plain.error().detail)});
  }
  if (!connection.socket->is_established()) return;

  const Instant now = io::instant();
  if (const auto role = std::exchange(connection.unproven_role, std::nullopt)) {
    connection.lane = endpoint_.on_accepted(now, *role);
    by_lane_[*connection.lane] = id;
    unproven_.erase(id);
    expiries_.erase(id);
  } else if (!was_established) {
    endpoint_.on_connected(connection.lane.value());
  }
  if (!connection.lane) return;
  if (!plain->empty()) endpoint_.on_bytes(now, *connection.lane, *plain);
  if (std::exchange(connection.is_backed_up, false)) flush(connection);
}

void Transport::flush(Connection& connection) {
  while (connection.socket->has_room()) {
    std::string plain;
    endpoint_.pull(connection.lane.value(), plain, kBytesPerWrite);
    if (plain.empty()) return;
    connection.socket->write(plain);
  }
  connection.is_backed_up = true;
}

void Transport::fail(ConnectionId id, const Fault& fault) {
  if (connections_.at(id).lane || unproven_.contains(id)) {
    io::log(Level::debug, "A connection failed: {}", fault.detail);
  }
  if (const auto lane = connections_.at(id).lane) {
    endpoint_.on_lane_failed(io::instant(), *lane, fault);
  }
  remove(id);
}

void Transport::remove(ConnectionId id) {
  if (const auto lane = connections_.at(id).lane) by_lane_.erase(*lane);
  unproven_.erase(id);
  expiries_.erase(id);
  connections_.erase(id);
}

}  // namespace towline::link
