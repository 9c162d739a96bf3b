// Chunks and acknowledgements, and which lane carries them.
#include <algorithm>

#include "base/containers.hpp"
#include "link/protocol/endpoint.hpp"

namespace towline::link {
namespace {

constexpr Duration kLongestRoundTrip = 60s;

std::uint64_t nanoseconds(Duration span) { return static_cast<std::uint64_t>(span.count()); }

// Light traffic keeps to one lane: it then arrives in order, and answers carry its receipts.
bool is_light(const Link& link) {
  return link.favourite == nullptr ||
         link.favourite->flight.outstanding() + link.stream(Channel::ordinary).outbox.sendable() <
             kMaxChunkBytes;
}

bool may_carry_bulk(const Link& link, const Lane& lane) {
  if (link.open.size() == 1) return true;
  if (is_light(link)) return &lane == link.favourite;
  std::array<const Flight*, kMostRoutes> flights{};
  std::ranges::transform(link.open, flights.begin(), [](Lane* each) { return &each->flight; });
  const Outbox& outbox = link.stream(Channel::ordinary).outbox;
  return should_carry(lane.flight, std::span{flights}.first(link.open.size()), outbox.next_weight(),
                      outbox.sendable());
}

void put_ack(Instant now, const Link& link, Lane& lane, std::string& out) {
  encode(Ack{.received = link.stream(Channel::ordinary).inbox.taken(),
             .urgent_received = link.stream(Channel::urgent).inbox.taken(),
             .receipt = lane.bytes_received,
             .stamp = nanoseconds(now.time_since_epoch()),
             .echo = lane.stamp == 0 ? 0 : lane.stamp + nanoseconds(now - lane.stamp_heard)},
         out);
  lane.told_receipt = lane.bytes_received;
  lane.told_weight = link.taken_weight();
  lane.receipt_due.reset();
  lane.must_ack = false;
}

}  // namespace

bool Endpoint::send(LinkId id, Message message, Channel channel) {
  Link* link = find_in(links_, id);
  if (link == nullptr || link->is_closing()) return false;
  link->stream(link->version == 1 ? Channel::ordinary : channel).outbox.push(std::move(message));
  dispatch(*link);
  return true;
}

bool Endpoint::send(LinkId id, std::string message, Channel channel) {
  return send(id, std::make_shared<const std::string>(std::move(message)), channel);
}

std::optional<std::size_t> Endpoint::backlog(LinkId id, Channel channel) const {
  const Link* link = find_in(links_, id);
  if (link == nullptr || link->is_closing()) return std::nullopt;
  return link->stream(channel).outbox.unacknowledged();
}

// Acknowledgements ride on other traffic, unless the sender would soon be waiting for one. Then
// they go on every lane, since any may be dead.
std::optional<std::string> Endpoint::take(Link& link, Channel channel) {
  std::optional<std::string> message = link.stream(channel).inbox.take();
  for (Lane* lane : link.open) {
    if (link.taken_weight() - lane->told_weight > window_of(link.version) / 4) request_flush(*lane);
  }
  return message;
}

void Endpoint::on_bytes(Instant now, LaneId id, std::string_view bytes) {
  Lane* lane = find_in(lanes_, id);
  if (lane == nullptr) return;
  lane->last_heard = now;
  lane->bytes_received += bytes.size();
  bool is_only_acks = true;
  while (!bytes.empty()) {
    const auto frame = lane->reader.next(bytes);
    is_only_acks = is_only_acks && frame && *frame && std::holds_alternative<Ack>(**frame);
    if (frame && !*frame) break;

    const auto handle = lane->is_open() ? &Endpoint::on_traffic : &Endpoint::on_greeting;
    const Result<> handled =
        frame ? (this->*handle)(now, *lane, **frame) : std::unexpected(frame.error());
    lane = find_in(lanes_, id);  // Any frame may end the lane.
    if (lane == nullptr) return;
    if (handled) continue;
    const Fault fault{Fault::Kind::incompatible, handled.error().message};
    return lane->is_open() ? lose(*lane->link, fault) : on_lane_failed(now, id, fault);
  }
  if (lane->is_open() && lane->link->is_striped && !is_only_acks) owe_receipt(now, *lane);
}

void Endpoint::owe_receipt(Instant now, Lane& lane) {
  if (!lane.receipt_due) lane.receipt_due = now + kReceiptDelay;
  check_by(lane, lane.receipt_due);
  if (lane.bytes_received - lane.told_receipt >= kReceiptBytes) request_flush(lane);
}

Result<> Endpoint::on_traffic(Instant now, Lane& lane, const Frame& frame) {
  Link& link = *lane.link;
  const auto on_chunk = [&](const Chunk& chunk) -> Result<> {
    TRY(link.stream(chunk.channel).inbox.accept(chunk));
    // Whoever has put off reading must still hear of an urgent message.
    if (!std::exchange(link.announced_readable, true) || chunk.channel == Channel::urgent) {
      announce(Event::Kind::readable, link);
    }
    return {};
  };
  const auto on_lane_down = [&](const LaneDown& down) -> Result<> {
    const auto other = std::ranges::find(link.open, down.generation, &Lane::generation);
    if (other != link.open.end()) on_lane_broken(now, **other, {{}, "the peer gave it up"});
    return {};
  };
  return std::visit(
      Overloaded{on_chunk, on_lane_down, [&](const Ack& ack) { return on_ack(now, lane, ack); },
                 [&](const Addresses& addresses) -> Result<> {
                   on_addresses(now, link, addresses);
                   return {};
                 },
                 [](const auto&) -> Result<> { return fail("the peer greeted us twice"); }},
      frame);
}

Result<> Endpoint::on_ack(Instant now, Lane& lane, const Ack& ack) {
  Link& link = *lane.link;
  if (ack.receipt > lane.bytes_sent) return fail("the peer gave a receipt for unsent data");
  TRY(link.stream(Channel::ordinary).outbox.acknowledge(ack.received));
  TRY(link.stream(Channel::urgent).outbox.acknowledge(ack.urgent_received));
  link.version == 1 ? lane.flight.on_acknowledged(ack.received)
                    : lane.flight.on_receipt(now, ack.receipt);
  if (link.favourite == nullptr && !lane.flight.is_stalled()) link.favourite = &lane;

  lane.stamp = ack.stamp;
  lane.stamp_heard = now;
  const std::uint64_t round_trip = nanoseconds(now.time_since_epoch()) - ack.echo;
  if (ack.echo != 0 && round_trip < nanoseconds(kLongestRoundTrip)) {
    lane.flight.on_round_trip(Duration{round_trip});
  }
  dispatch(link);
  finish_if_closed(link);
  return {};
}

// Asks the lanes that may have something to carry. Each decides when it is pulled.
void Endpoint::dispatch(Link& link) {
  const auto has_chunk = [](const Link::Stream& each) { return each.outbox.next_weight() > 0; };
  if (link.favourite == nullptr || std::ranges::none_of(link.streams_in_use(), has_chunk)) return;
  request_flush(*link.favourite);
  if (link.open.size() == 1 || is_light(link)) return;
  for (Lane* lane : link.open) {
    if (!lane->flight.is_stalled()) request_flush(*lane);
  }
}

void Endpoint::pull(Instant now, LaneId id, Batch& out, std::size_t room) {
  Lane* lane = find_in(lanes_, id);
  if (lane == nullptr) return;
  const std::size_t before = out.size();
  if (!lane->control.empty()) out.text() += std::exchange(lane->control, {});
  if (lane->is_open() &&
      (lane->must_ack || lane->receipt_due || lane->told_weight != lane->link->taken_weight())) {
    put_ack(now, *lane->link, *lane, out.text());
  }
  lane->bytes_sent += out.size() - before;
  if (lane->is_open() && !lane->flight.is_stalled()) pull_chunks(now, *lane, out, room);
  lane->announced_flush = false;
}

void Endpoint::pull_chunks(Instant now, Lane& lane, Batch& out, std::size_t room) {
  Link& link = *lane.link;
  const std::uint64_t sent_before = lane.bytes_sent;
  const auto put_chunk = [&](Channel channel) {
    Outbox& outbox = link.stream(channel).outbox;
    const std::uint64_t number = outbox.send();
    const Outbox::Piece& piece = outbox.at(number);
    const std::size_t before = out.size();
    encode(Chunk{number, piece.kind, channel, piece.bytes}, piece.owner, out);
    lane.bytes_sent += out.size() - before;
    lane.flight.add(now, {number, lane.bytes_sent, channel});
  };
  const auto fits = [&](Channel channel) {
    return out.size() < room && link.stream(channel).outbox.next_weight() > 0;
  };
  while (fits(Channel::urgent)) put_chunk(Channel::urgent);
  while (fits(Channel::ordinary) && may_carry_bulk(link, lane)) put_chunk(Channel::ordinary);

  if (lane.bytes_sent == sent_before || link.open.size() == 1) return;
  check_by(lane, lane.flight.stalls_at());
  lane.announced_flush = true;  // It is being pulled; but for the others, things have changed.
  dispatch(link);
}

// Hands what a lane has under way to the others.
void Endpoint::rescue(Lane& lane) {
  Link& link = *lane.link;
  for (const Flight::Item& item : lane.flight.abandon()) {
    link.stream(item.channel).outbox.send_again(item.number);
  }
  if (link.favourite == &lane) {
    const auto fit =
        std::ranges::find_if(link.open, [](Lane* each) { return !each->flight.is_stalled(); });
    link.favourite = fit != link.open.end() ? *fit : nullptr;
  }
  dispatch(link);
}

void Endpoint::request_flush(Lane& lane) {
  if (!std::exchange(lane.announced_flush, true)) {
    actions_.push_back({Action::Kind::flush, lane.id});
  }
}

}  // namespace towline::link
