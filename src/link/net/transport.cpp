// How the transport moves bytes between its connections and the endpoint.
#include "link/net/transport.hpp"

#include "base/containers.hpp"
#include "io/log.hpp"
#include "io/system.hpp"

namespace towline::link {
namespace {

constexpr Duration kFinishTimeout = 500ms;
constexpr Duration kBlindScanPause = 1s;
// A server can have something to write to each of thousands of peers.
constexpr std::size_t kFlushesPerTurn = 18;

}  // namespace

Transport::Transport(io::EventLoop& loop, TransportOptions options)
    : loop_(loop),
      options_(std::move(options)),
      lookup_(make_lookup(options_.locate)),
      endpoint_(io::random_number(), options_.policy),
      interfaces_(loop, options_.interfaces, std::bind_front(&Transport::on_interfaces, this)) {}

void Transport::wait(Deadline deadline) {
  perform_all(kFlushesPerTurn);
  loop_.wait(earliest({deadline, next_deadline()}));

  const Instant now = io::instant();
  endpoint_.on_deadline(now);
  while (const auto id = expiries_.take_due(now)) remove(*id);
  if (is_due(accept_again_at_, now)) set_accepting(true);
  if (is_due(scan_again_at_, now)) {
    scan_again_at_.reset();
    interfaces_.retry();
  }
  if (interfaces_.is_blind() && !scan_again_at_) scan_again_at_ = now + kBlindScanPause;
}

void Transport::read_latest() {
  if (connections_.contains(latest_read_)) on_ready(latest_read_);
}

Deadline Transport::next_deadline() const {
  if (endpoint_.has_events() || !to_flush_.empty()) return Instant{};
  return earliest({endpoint_.next_deadline(), expiries_.next(), accept_again_at_, scan_again_at_});
}

void Transport::close() {
  while (!unproven_.empty()) remove(*unproven_.begin());
  ports_.clear();
  accept_again_at_.reset();
  while (true) {
    // What still arrives has no reader, but the peer's close is behind it.
    while (const auto event = endpoint_.next_event()) {
      while (endpoint_.receive(io::instant(), event->link)) continue;
    }
    endpoint_.close_all(io::instant());
    act();
    if (connections_.empty()) return;
    wait(std::nullopt);
  }
}

void Transport::perform_all(std::size_t most_flushes) {
  for (std::size_t flushes = 0;; ++flushes) {
    while (const auto action = endpoint_.next_action()) {
      const ConnectionId* id = favoured_ ? find_in(by_lane_, action->lane) : nullptr;
      const bool can_wait =
          action->kind == Action::Kind::flush && id != nullptr && !connections_.at(*id).is_favoured;
      can_wait ? to_flush_.push_back(action->lane) : perform(*action);
    }
    const auto lane = flushes < most_flushes ? take_front(to_flush_) : std::nullopt;
    if (!lane) return;
    perform({Action::Kind::flush, *lane});
  }
}

void Transport::perform(const Action& action) {
  if (action.kind == Action::Kind::locate) return locate(action.link);
  if (action.kind == Action::Kind::connect) return connect(action.lane, action.to);
  const ConnectionId* found = find_in(by_lane_, action.lane);
  if (found == nullptr) return;
  const ConnectionId id = *found;
  Connection& connection = connections_.at(id);
  if (action.kind == Action::Kind::flush) {
    flush(connection);
  } else if (action.kind == Action::Kind::finish) {
    Batch last;
    last.text() = action.last_bytes;
    connection.socket->write(std::move(last));
    connection.socket->finish();
    connection.lane.reset();
    by_lane_.erase(action.lane);
    expiries_.set(id, io::instant() + kFinishTimeout);
  } else {
    remove(id);
  }
}

void Transport::secure(ConnectionId id, io::Fd socket, std::unique_ptr<Tls> tls) {
  connections_.at(id).socket = std::make_unique<SecureSocket>(
      loop_, std::move(socket), std::move(tls), [this, id] { on_ready(id); });
}

void Transport::on_ready(ConnectionId id) {
  Connection& connection = connections_.at(id);
  const bool was_established = connection.socket->is_established();
  const auto plain = connection.socket->read(buffer_);
  if (!plain) return fail(id, plain.error());
  if (!was_established && connection.socket->has_seen_key()) strangers_.erase(id);
  if (!connection.socket->is_established()) return;

  const Instant now = io::instant();
  if (const auto role = std::exchange(connection.unproven_role, std::nullopt)) {
    connection.lane = endpoint_.on_accepted(now, *role, connection.path);
    by_lane_[*connection.lane] = id;
    unproven_.erase(id);
    expiries_.erase(id);
  } else if (!was_established) {
    endpoint_.on_secured(connection.lane.value());
  }
  if (!connection.lane) return;
  if (!plain->empty()) {
    latest_read_ = id;
    endpoint_.on_bytes(now, *connection.lane, *plain);
  }
  if (std::exchange(connection.is_backed_up, false)) flush(connection);
}

void Transport::flush(Connection& connection) {
  const std::size_t room = connection.socket->batch_size();
  while (connection.socket->has_room()) {
    Batch plain;
    endpoint_.pull(io::instant(), connection.lane.value(), plain, room);
    const bool is_all = plain.size() < room;
    if (!plain.empty()) connection.socket->write(std::move(plain));
    if (is_all) return;
  }
  connection.is_backed_up = true;
}

void Transport::fail(ConnectionId id, const Fault& fault) {
  const Connection& connection = connections_.at(id);
  if (connection.lane || unproven_.contains(id)) {
    io::log(Level::debug, "A connection failed: {}: {}", connection.path.remote.text(),
            fault.detail);
  }
  if (connection.lane) endpoint_.on_lane_failed(io::instant(), *connection.lane, fault);
  remove(id);
}

void Transport::remove(ConnectionId id) {
  if (const auto lane = connections_.at(id).lane) by_lane_.erase(*lane);
  unproven_.erase(id);
  strangers_.erase(id);
  expiries_.erase(id);
  connections_.erase(id);
}

}  // namespace towline::link
