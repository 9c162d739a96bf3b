#include "base/ids.hpp"
#include "io/system.hpp"
#include "io/tcp.hpp"
#include "link/hub/driver.hpp"
#include "link/hub/errors.hpp"
#include "link/hub/newsroom.hpp"
#include "link/net/contact.hpp"
#include "link/net/settings.hpp"

namespace towline::link {
namespace {

constexpr std::size_t kMostBacklog = std::size_t{16} * 1024 * 1024;
constexpr std::size_t kMostHeldBack = std::size_t{128} * 1024;

Result<TransportOptions> transport_options(const HubOptions& options, std::uint16_t port,
                                           const Credential& credential) {
  const InterfaceFilter filter{options.interfaces, options.exclude_interfaces};
  TRY(check_against_host(filter));
  constexpr std::chrono::milliseconds kLongest = 24h * 365 * 100;
  TRY(check_recovery_interval(std::clamp(options.recovery_interval, 0ms, kLongest)));
  if (options.lost_after <= 0s) return fail("lost_after must be more than zero");
  const Duration patience = std::min(options.lost_after, kLongest);
  return TransportOptions{.interfaces = filter,
                          .plain = options.encrypt ? Plain::refused : Plain::allowed,
                          .policy = {.linger = patience,
                                     .close_timeout = std::nullopt,
                                     .peers_never_restart = true,
                                     .own_port = port,
                                     .own_credential = credential}};
}

}  // namespace

class Hub::Engine {
 public:
  Engine(const HubOptions& options, io::Listener listener)
      : credential(or_throw(make_credential(options.key))),
        port(listener.port),
        interfaces{options.interfaces, options.exclude_interfaces},
        transport(loop, or_throw(transport_options(options, port, credential))),
        dialing{.recovery = {options.recovery_interval, options.recovery_retries}},
        driver(loop, transport, options.busy_poll, [this] { newsroom.collect(); }) {
    const Driver::Lock lock = driver.lock();
    transport.listen(std::move(listener.socket), Role{}, credential);
  }

  const Credential credential;
  const std::uint16_t port;
  const InterfaceFilter interfaces;
  io::EventLoop loop;
  Transport transport;
  Endpoint& endpoint = transport.endpoint();
  const DialOptions dialing;
  Newsroom newsroom{endpoint};
  std::size_t held_back = 0;  // Sent with `more` since the last write.
  bool is_closed = false;
  Driver driver;  // Last, since its thread uses the rest.
};

Hub::Hub(const HubOptions& options) {
  io::Listener listener = or_throw(io::listen_on(options.port, false));
  or_throw(io::EventLoop::check_room());
  engine_ = std::make_unique<Engine>(options, std::move(listener));
}

Hub::~Hub() { close(); }

// An interface that is down may be up again by the time that somebody connects.
std::string Hub::contact() const {
  std::vector<Nic> nics = or_throw(list_interfaces({}));
  std::erase_if(
      nics, [&](const Nic& nic) { return !engine_->interfaces.allows(nic.name, nic.address.ip); });
  return write_contact(engine_->credential, nics, engine_->port);
}

Peer Hub::connect(std::string_view contact) {
  Whereabouts peer = or_throw(read_contact(contact));
  const Driver::Lock lock = engine_->driver.lock();
  if (engine_->newsroom.is_closing()) throw HubError{"the hub has been closed"};
  const Instant now = io::instant();
  const LinkId link = engine_->endpoint.dial(now, engine_->dialing, std::move(peer));
  engine_->newsroom.add_peer(link);
  engine_->endpoint.on_deadline(now);
  engine_->driver.act_now();
  return Peer{raw(link)};
}

Sent Hub::send(Peer peer, std::string message, SendOptions options) {
  return send(peer, std::make_shared<const std::string>(std::move(message)), options);
}

Sent Hub::send(Peer peer, std::shared_ptr<const std::string> message, SendOptions options) {
  if (!message) throw HubError{"the message is a null pointer"};
  if (message->size() > kMaxMessageBytes) {
    throw HubError{fmt::format("a message of {} bytes is over the limit of 1 GiB; send it in parts",
                               message->size())};
  }
  Engine& engine = *engine_;
  const LinkId link{raw(peer)};
  const Channel channel = options.urgent ? Channel::urgent : Channel::ordinary;
  const auto has_room = [&] { return engine.endpoint.backlog(link, channel) < kMostBacklog; };

  Driver::Lock lock = engine.driver.lock();
  if (!has_room() &&
      !engine.driver.run_until(lock, options.wait ? Duration::max() : 0s, has_room)) {
    return Sent::full;
  }
  engine.held_back += weight_of(*message);
  if (!engine.endpoint.send(link, std::move(message), channel)) return Sent::gone;
  if (options.more && engine.held_back < kMostHeldBack) {
    engine.driver.act_soon();
  } else {
    engine.held_back = 0;
    engine.driver.act_now();
  }
  return Sent::queued;
}

std::optional<News> Hub::next(std::chrono::nanoseconds timeout) {
  Engine& engine = *engine_;
  Driver::Lock lock = engine.driver.lock();
  engine.driver.run_until(lock, timeout,
                          [&] { return engine.newsroom.has_news() || engine.is_closed; });
  return engine.newsroom.take();
}

void Hub::close(Peer peer) {
  const Driver::Lock lock = engine_->driver.lock();
  engine_->endpoint.close(io::instant(), LinkId{raw(peer)});
  engine_->driver.act_now();
  engine_->driver.wake_all();
}

// It listens to the last, since a close may need a new lane.
bool Hub::close(std::chrono::nanoseconds timeout) {
  Engine& engine = *engine_;
  Driver::Lock lock = engine.driver.lock();
  engine.newsroom.close();
  engine.driver.wake_all();
  engine.driver.run_until(lock, timeout, [&] { return !engine.endpoint.has_links(); });
  engine.newsroom.collect();
  engine.newsroom.abandon();
  if (!std::exchange(engine.is_closed, true)) engine.transport.close();
  engine.driver.wake_all();
  return !engine.newsroom.has_unheard_loss();
}

std::vector<LaneReport> Hub::lanes(Peer peer) const {
  const Driver::Lock lock = engine_->driver.lock();
  std::vector<LaneReport> reports;
  for (const LaneStatus& lane : engine_->endpoint.lanes_of(LinkId{raw(peer)})) {
    reports.push_back({lane.local.text(), lane.remote.text(), name_of(lane.state), lane.round_trip,
                       lane.bytes_sent, lane.bytes_received, lane.recoveries});
  }
  return reports;
}

}  // namespace towline::link
