#include "sim/network.hpp"

#include "base/containers.hpp"

namespace towline::sim {
namespace {

void break_lane(Process& process, link::LaneId lane, link::Fault::Kind kind) {
  process.post([&process, lane, kind] {
    process.endpoint.on_lane_failed(process.now().instant, lane, {kind, "simulated"});
  });
}

}  // namespace

Process::Process(Network& network, link::Role role)
    : timeline(network.timeline),
      role(role),
      endpoint(timeline.random.next()),
      network_(network),
      clock_offset_(timeline.random.between(1h, 1000h)) {
  wake_at(timeline.now());
}

Now Process::now() const {
  return {timeline.now() + clock_offset_, WallTime{500'000h + timeline.now().time_since_epoch()}};
}

void Process::post(std::function<void()> event) {
  if (!is_alive_) return;
  inbox_.push_back(std::move(event));
  wake_at(timeline.now() + timeline.random.between(0us, 100us));
}

void Process::kill(bool silently) {
  if (!std::exchange(is_alive_, false)) return;
  network_.on_death(*this, silently);
  on_death(silently);
}

void Process::exit() {
  is_exiting_ = true;
  if (network_.listener == this) network_.listener = nullptr;
}

void Process::wake_at(Instant when) {
  when = std::max({when, frozen_until_, timeline.now()});
  if (wake_at_ && *wake_at_ <= when) return;
  wake_at_ = when;
  timeline.at(when, [this, when] {
    if (wake_at_ != when || !is_alive_) return;
    wake_at_.reset();
    timeline.now() < frozen_until_ ? wake_at(frozen_until_) : turn();
  });
}

// After a freeze, a real loop too may look at its deadlines before it has read all that waits.
void Process::turn() {
  do {
    if (const auto event = take_front(inbox_)) (*event)();
  } while (!inbox_.empty() && !timeline.random.one_in(4));
  endpoint.on_deadline(now().instant);
  if (!is_exiting_) step();
  if (is_exiting_) {
    while (const auto event = endpoint.next_event()) {
      while (endpoint.receive(now().instant, event->link)) continue;
    }
    endpoint.close_all(now().instant);
  }
  while (const auto action = endpoint.next_action()) network_.perform(*this, *action);
  if (is_exiting_ && !endpoint.has_links()) return kill();

  const Deadline next =
      earliest({is_exiting_ ? Deadline{} : next_deadline(), endpoint.next_deadline()});
  if (next) wake_at(std::max(on_timeline(*next), timeline.now() + 1us));
  if (!inbox_.empty() || endpoint.has_events()) wake_at(timeline.now());
}

Network::SocketKey Network::key_of(const Process& process, link::LaneId lane) {
  return {numbers_.try_emplace(&process, numbers_.size()).first->second, lane};
}

void Network::perform(Process& process, const link::Action& action) {
  using enum link::Action::Kind;
  if (action.kind == connect) return this->connect(process, action.lane);
  const auto found = sockets_.find(key_of(process, action.lane));
  if (found == sockets_.end()) return;
  const Socket socket = found->second;

  if (action.kind == flush) {
    for (std::string bytes; process.endpoint.pull(action.lane, bytes, 4096), !bytes.empty();
         bytes.clear()) {
      const std::size_t cut = timeline.random.one_in(4) ? timeline.random.below(bytes.size()) : 0;
      if (cut > 0) send(socket, bytes.substr(0, cut));
      send(socket, bytes.substr(cut));
    }
    return;
  }
  if (action.kind == finish) send(socket, action.last_bytes);
  send(socket, std::nullopt);
  (*socket.first)[socket.second].lane.reset();
  sockets_.erase(found);
}

void Network::connect(Process& dialer, link::LaneId lane) {
  const auto connection = std::make_shared<Connection>();
  (*connection)[0] = {.process = &dialer, .lane = lane};
  sockets_[key_of(dialer, lane)] = {connection, 0};

  timeline.after(timeline.random.between(latency, 4 * latency), [this, connection, &dialer, lane] {
    Process* server = listener;
    const auto is_cut_off = [&](const Process* each) {
      return each != nullptr && timeline.now() < std::max(each->deaf_until, each->mute_until);
    };
    if (is_cut_off(&dialer) || is_cut_off(server)) return;
    if (server == nullptr) return break_lane(dialer, lane, link::Fault::Kind::refused);
    (*connection)[1].process = server;
    server->post([this, connection, server, &dialer, lane] {
      if (listener != server) return break_lane(dialer, lane, link::Fault::Kind::broken);
      const link::LaneId accepted =
          server->endpoint.on_accepted(server->now().instant, dialer.role);
      (*connection)[1].lane = accepted;
      sockets_[key_of(*server, accepted)] = {connection, 1};
      dialer.post([&dialer, lane] { dialer.endpoint.on_connected(lane); });
    });
  });
}

void Network::send(const Socket& from, std::optional<std::string> bytes) {
  timeline.absorb(bytes.value_or(""));
  const Socket to{from.first, 1 - from.second};
  End& end = (*to.first)[to.second];
  if (!end.lane) return;
  end.incoming.push_back(std::move(bytes));
  if (!std::exchange(end.is_arriving, true)) {
    timeline.after(timeline.random.between(latency / 4, latency), [this, to] { arrive(to); });
  }
}

// As with TCP, what a partition holds up arrives late and is not lost.
void Network::arrive(const Socket& at) {
  End& end = (*at.first)[at.second];
  Process& receiver = *end.process;
  const Instant clear = std::max(
      {end.stalled_until, receiver.deaf_until, (*at.first)[1 - at.second].process->mute_until});
  if (timeline.now() < clear) return timeline.at(clear, [this, at] { arrive(at); });

  end.is_arriving = false;
  for (auto& bytes : std::exchange(end.incoming, {})) {
    if (!end.lane) return;
    if (!bytes) return break_lane(receiver, *end.lane, link::Fault::Kind::broken);
    receiver.post([&receiver, lane = *end.lane, bytes = *std::move(bytes)] {
      receiver.endpoint.on_bytes(receiver.now().instant, lane, bytes);
    });
  }
}

void Network::on_death(Process& process, bool silently) {
  if (listener == &process) listener = nullptr;
  const std::size_t number = key_of(process, {}).first;
  for (auto each = sockets_.lower_bound({number, {}});
       each != sockets_.end() && each->first.first == number;) {
    if (!silently) send(each->second, std::nullopt);
    (*each->second.first)[each->second.second].lane.reset();
    each = sockets_.erase(each);
  }
}

// Sometimes only one end hears of it.
void Network::reset(Connection& connection) {
  const std::uint64_t spared = timeline.random.below(8);
  for (std::size_t side = 0; side < connection.size(); ++side) {
    End& end = connection[side];
    if (end.lane && side != spared) break_lane(*end.process, *end.lane, link::Fault::Kind::broken);
    end.lane.reset();
  }
}

void Network::reset_all() {
  for (const auto& [key, socket] : sockets_) reset(*socket.first);
}

void Network::reset_one() {
  if (const auto socket = pick()) reset(*socket->first);
}

void Network::stall_one(Duration span) {
  if (const auto socket = pick()) {
    (*socket->first)[socket->second].stalled_until = timeline.now() + span;
  }
}

std::optional<Network::Socket> Network::pick() {
  if (sockets_.empty()) return std::nullopt;
  return std::next(sockets_.begin(),
                   static_cast<std::ptrdiff_t>(timeline.random.below(sockets_.size())))
      ->second;
}

}  // namespace towline::sim
