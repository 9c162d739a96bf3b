#include "sim/network.hpp"

#include <algorithm>

#include "base/containers.hpp"

namespace towline::sim {
namespace {

void break_lane(Process& process, link::LaneId lane, link::Fault::Kind kind) {
  process.post([&process, lane, kind] {
    process.endpoint.on_lane_failed(process.now().instant, lane, {kind, "simulated"});
  });
}

void notify(const Machine& machine) {
  for (Process* process : machine.processes) process->notice_interfaces();
}

std::size_t rail_of(const Ip& ip) { return ip.bytes[1]; }

// When packets can next pass. Never, if either address is no longer its machine's.
Deadline clear_at(const Machine& from, const Ip& source, const Machine& to, const Ip& target) {
  const Attachment& out = from.rails.at(rail_of(source));
  const Attachment& in = to.rails.at(rail_of(target));
  if (out.ip != source || in.ip != target) return std::nullopt;
  return std::max({out.down_until, out.mute_until, in.down_until, in.deaf_until});
}

}  // namespace

std::vector<Nic> Machine::nics(Instant now) const {
  std::vector<Nic> all;
  all.reserve(rails.size());
  for (const Attachment& rail : rails) {
    all.push_back({fmt::format("rail{}", all.size()), {rail.ip, 16}, rail.down_until <= now});
  }
  return all;
}

Network::Network(Timeline& timeline)
    : timeline(timeline), time_per_kilobyte_(1 + timeline.random.below(3)) {
  for (Duration& each : time_per_kilobyte_) each = timeline.random.one_in(4) ? 100us : 1us;
  add_machine();
}

Ip Network::next_address(std::size_t rail) {
  ++last_address_;
  return Ip::v4(10, static_cast<std::uint8_t>(rail), last_address_ / 256, last_address_ % 256);
}

Machine& Network::add_machine() {
  Machine& machine = machines_.emplace_back();
  while (machine.rails.size() < time_per_kilobyte_.size()) {
    machine.rails.push_back({next_address(machine.rails.size())});
  }
  return machine;
}

link::Whereabouts Network::whereabouts_of(const Machine& machine) const {
  link::Whereabouts place{.port = 1,
                          .nics = machine.nics(timeline.now()),
                          .host = "peer",
                          .host_trouble = "unknown name"};
  std::erase_if(place.nics, [](const Nic& nic) { return !nic.is_usable; });
  return place;
}

Network::SocketKey Network::key_of(const Process& process, link::LaneId lane) {
  return {numbers_.try_emplace(&process, numbers_.size()).first->second, lane};
}

void Network::perform(Process& process, const link::Action& action) {
  using enum link::Action::Kind;
  if (action.kind == locate) {
    return process.post([this, &process, link = action.link] {
      process.endpoint.on_located(process.now().instant, link, whereabouts_of(server_machine()));
    });
  }
  if (action.kind == connect) return this->connect(process, action.lane, action.to->path);
  const auto found = sockets_.find(key_of(process, action.lane));
  if (found == sockets_.end()) return;
  const Socket socket = found->second;

  if (action.kind == flush) return this->flush(process, action.lane, socket);
  if (action.kind == finish) send(socket, action.last_bytes);
  send(socket, std::nullopt);
  (*socket.first)[socket.second].lane.reset();
  sockets_.erase(found);
}

void Network::flush(Process& process, link::LaneId lane, const Socket& socket) {
  while (true) {
    link::Batch batch;
    process.endpoint.pull(process.now().instant, lane, batch, 4096);
    if (batch.empty()) return;
    const std::string bytes = batch.joined();
    const std::size_t cut = timeline.random.one_in(4) ? timeline.random.below(bytes.size()) : 0;
    if (cut > 0) send(socket, bytes.substr(0, cut));
    send(socket, bytes.substr(cut));
  }
}

void Network::connect(Process& dialer, link::LaneId lane, const link::Path& path) {
  // An acceptor that knows of no address takes its dialer for a neighbour on its own host.
  if (!path.local) return break_lane(dialer, lane, link::Fault::Kind::refused);
  const auto connection = std::make_shared<Connection>();
  *connection = {{{.process = &dialer, .ip = *path.local, .lane = lane}, {.ip = path.remote}}};
  sockets_[key_of(dialer, lane)] = {connection, 0};
  if (dialer.machine.listener == &dialer && &dialer.machine == &server_machine()) {
    timeline.probe("knock");
  }
  timeline.after(timeline.random.between(latency, 4 * latency),
                 [this, connection, lane] { accept(connection, lane); });
}

void Network::accept(const std::shared_ptr<Connection>& connection, link::LaneId lane) {
  Process& dialer = *(*connection)[0].process;
  const Ip source = (*connection)[0].ip;
  const Ip target = (*connection)[1].ip;
  const auto host = std::ranges::find(
      machines_, target, [&](const Machine& each) { return each.rails[rail_of(target)].ip; });
  if (host == machines_.end()) return;
  Process* server = host->listener;
  const auto is_cut_off = [&](const Process* each) {
    return each != nullptr && timeline.now() < std::max(each->deaf_until, each->mute_until);
  };
  if (is_cut_off(&dialer) || is_cut_off(server) ||
      !is_due(clear_at(dialer.machine, source, *host, target), timeline.now()) ||
      !is_due(clear_at(*host, target, dialer.machine, source), timeline.now())) {
    return;
  }
  if (server == nullptr) return break_lane(dialer, lane, link::Fault::Kind::refused);

  dialer.post(
      [&dialer, lane, source] { dialer.endpoint.on_reached(dialer.now().instant, lane, source); });
  (*connection)[1].process = server;
  server->post([=, this, &dialer] {
    if (server->machine.listener != server) {
      return break_lane(dialer, lane, link::Fault::Kind::broken);
    }
    if (!(*connection)[0].lane) return;
    const link::LaneId accepted =
        server->endpoint.on_accepted(server->now().instant, dialer.role, {target, source});
    (*connection)[1].lane = accepted;
    sockets_[key_of(*server, accepted)] = {connection, 1};
    dialer.post([&dialer, lane] { dialer.endpoint.on_secured(lane); });
  });
}

void Network::send(const Socket& from, std::optional<std::string> bytes) {
  timeline.absorb(bytes.value_or(""));
  const Socket to{from.first, 1 - from.second};
  End& end = (*to.first)[to.second];
  if (!end.lane) return;
  const Instant start = std::max(timeline.now() + timeline.random.between(latency / 4, latency),
                                 end.incoming.empty() ? Instant{} : end.incoming.back().due);
  const auto kilobytes = static_cast<int>(bytes ? bytes->size() / 1000 : 0);
  end.incoming.push_back(
      {std::move(bytes), start + (kilobytes * time_per_kilobyte_[rail_of(end.ip)])});
  if (!std::exchange(end.is_arriving, true)) {
    timeline.at(end.incoming.front().due, [this, to] { arrive(to); });
  }
}

// As with TCP, what a partition holds up is not lost. It arrives late, and by its backoff later
// still.
void Network::arrive(const Socket& at) {
  End& end = (*at.first)[at.second];
  const End& far = (*at.first)[1 - at.second];
  Process& receiver = *end.process;
  const Deadline rail_clear = clear_at(far.process->machine, far.ip, receiver.machine, end.ip);
  if (!rail_clear) return;
  const Instant clear =
      std::max({*rail_clear, end.stalled_until, receiver.deaf_until, far.process->mute_until});
  if (timeline.now() < clear) {
    return timeline.at(clear + timeline.random.between(0s, clear - timeline.now()),
                       [this, at] { arrive(at); });
  }

  while (end.lane && !end.incoming.empty() && end.incoming.front().due <= timeline.now()) {
    std::optional<std::string> bytes = take_front(end.incoming)->bytes;
    if (!bytes) return break_lane(receiver, *end.lane, link::Fault::Kind::broken);
    receiver.post([&receiver, lane = *end.lane, bytes = *std::move(bytes)] {
      receiver.endpoint.on_bytes(receiver.now().instant, lane, bytes);
    });
  }
  end.is_arriving = end.lane && !end.incoming.empty();
  if (end.is_arriving) timeline.at(end.incoming.front().due, [this, at] { arrive(at); });
}

void Network::on_death(Process& process, bool silently) {
  if (process.machine.listener == &process) process.machine.listener = nullptr;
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

bool Network::is_backing_off() const {
  return std::ranges::any_of(sockets_, [this](const auto& entry) {
    const End& end = (*entry.second.first)[entry.second.second];
    return end.lane && !end.incoming.empty() && end.incoming.front().due < timeline.now();
  });
}

void Network::fail_rail(Machine& machine, Duration span) {
  Attachment& rail = machine.rails[timeline.random.below(machine.rails.size())];
  const Instant until = timeline.now() + span;
  const std::uint64_t how = timeline.random.below(4);
  if (how == 0) rail.down_until = until;
  if (how == 1 || how == 3) rail.deaf_until = until;
  if (how == 2 || how == 3) rail.mute_until = until;
  notify(machine);
  timeline.at(until, [&machine] { notify(machine); });
}

void Network::renumber(Machine& machine) {
  const std::size_t rail = timeline.random.below(machine.rails.size());
  machine.rails[rail].ip = next_address(rail);
  notify(machine);
}

std::optional<Network::Socket> Network::pick() {
  if (sockets_.empty()) return std::nullopt;
  return std::next(sockets_.begin(),
                   static_cast<std::ptrdiff_t>(timeline.random.below(sockets_.size())))
      ->second;
}

}  // namespace towline::sim
