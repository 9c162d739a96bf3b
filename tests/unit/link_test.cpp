#include <algorithm>
#include <vector>

#include "base/bytes.hpp"
#include "lab/heap_in_use.hpp"
#include "link/net/tls.hpp"
#include "link/protocol/endpoint.hpp"
#include "unit/property.hpp"

namespace towline::link {
namespace {

using Kind = Event::Kind;

// Two endpoints with a wire between them that the test works by hand.
class Pair {
 public:
  struct Side {
    explicit Side(std::uint64_t seed) : endpoint(seed) {}
    [[nodiscard]] std::ptrdiff_t count(Kind kind) const { return std::ranges::count(events, kind); }

    Endpoint endpoint;
    LinkId link{};
    LaneId lane{};
    std::string in_flight;
    bool reads = true;
    std::vector<std::string> received;
    std::vector<Kind> events;
  };

  Pair() { dialer.link = dialer.endpoint.dial(now, {}, Whereabouts{}); }

  // Delivers at most `bytes` in each direction.
  void exchange(std::size_t bytes = SIZE_MAX) {
    for (Side* side : {&dialer, &acceptor}) {
      Side& other = side == &dialer ? acceptor : dialer;
      turn(*side);
      if (bytes > 0 && !side->in_flight.empty()) {
        other.endpoint.on_bytes(now, other.lane, side->in_flight.substr(0, bytes));
      }
      side->in_flight.erase(0, bytes);
    }
  }

  void run_for(Duration span, std::size_t bytes = SIZE_MAX) {
    for (const Instant end = now + span; now < end; now += 5ms) exchange(bytes);
  }

  void reset() {
    for (Side* side : {&dialer, &acceptor}) {
      side->in_flight.clear();
      side->endpoint.on_lane_failed(now, side->lane, {});
    }
  }

  Instant now;
  Side dialer{1};
  Side acceptor{2};

 private:
  void turn(Side& side) {
    side.endpoint.on_deadline(now);
    while (const auto event = side.endpoint.next_event()) {
      side.link = event->link;
      side.events.push_back(event->kind);
    }
    while (auto message = side.reads ? side.endpoint.receive(now, side.link) : std::nullopt) {
      side.received.push_back(*std::move(message));
    }
    while (const auto action = side.endpoint.next_action()) {
      if (action->kind == Action::Kind::connect) {
        dialer.in_flight = acceptor.in_flight = "";
        acceptor.lane = acceptor.endpoint.on_accepted(now, {}, {kLoopback, kLoopback});
        dialer.endpoint.on_reached(now, dialer.lane = action->lane, kLoopback);
        dialer.endpoint.on_secured(dialer.lane);
      } else if (action->lane == side.lane) {
        Batch batch;
        side.endpoint.pull(now, side.lane, batch, SIZE_MAX);
        side.in_flight += batch.joined();
        if (action->kind == Action::Kind::finish) side.in_flight += action->last_bytes;
      }
    }
  }
};

TEST(Link, DeliversOnceAndInOrderAcrossResets) {
  for_all([](std::uint64_t seed) {
    Random random{seed};
    Pair pair;
    pair.run_for(20ms);
    std::vector<std::string> sent;
    for (char letter = 'a'; letter <= 'z'; ++letter) {
      sent.emplace_back(random.below(random.one_in(8) ? 3 * kMaxChunkBytes : 50), letter);
      for (Pair::Side* side : {&pair.dialer, &pair.acceptor}) {
        side->endpoint.send(side->link, sent.back());
      }
      pair.run_for(10ms, random.below(random.one_in(2) ? 100 : 100'000));
      if (random.one_in(3)) pair.reset();
    }
    pair.run_for(3s);
    RC_ASSERT(pair.acceptor.received == sent && pair.dialer.received == sent);
    RC_ASSERT(pair.acceptor.count(Kind::opened) == 1 && pair.dialer.count(Kind::opened) == 1);
  });
}

TEST(Link, ClosesInOrderWhereverAResetFalls) {
  for (int exchanges = 0; exchanges < 20; ++exchanges) {
    Pair pair;
    pair.run_for(20ms);
    pair.acceptor.endpoint.send(pair.acceptor.link, "answer");
    pair.dialer.endpoint.send(pair.dialer.link, "last words");
    pair.dialer.endpoint.close(pair.now, pair.dialer.link);
    for (int done = 0; done < exchanges; ++done) pair.exchange(7);
    pair.reset();
    pair.run_for(*Policy{}.close_timeout + 1s);

    EXPECT_EQ(pair.acceptor.received, std::vector<std::string>{"last words"});
    EXPECT_EQ(pair.dialer.received, std::vector<std::string>{"answer"});
    for (const Pair::Side* side : {&pair.dialer, &pair.acceptor}) {
      EXPECT_EQ(side->events.back(), Kind::closed) << exchanges;
      EXPECT_FALSE(side->endpoint.has_links());
    }
  }
}

TEST(Link, HoldsBackWhatASlowReaderHasNoRoomFor) {
  Pair pair;
  pair.run_for(20ms);
  pair.acceptor.reads = false;
  for (int sent = 0; sent < 200; ++sent) {
    pair.dialer.endpoint.send(pair.dialer.link, std::string(100'000, 'x'));
  }
  pair.run_for(1min);
  EXPECT_EQ(pair.dialer.count(Kind::interrupted), 0);  // Heartbeats get past a full window.

  std::size_t buffered = 0;
  while (const auto message = pair.acceptor.endpoint.receive(pair.now, pair.acceptor.link)) {
    buffered += message->size();
  }
  EXPECT_LE(buffered, window_of(kNewestVersion));
  pair.acceptor.reads = true;
  pair.run_for(1s);
  EXPECT_EQ(pair.acceptor.received.size() + (buffered / 100'000), 200U);
}

TEST(Link, ReplacesASilentLane) {
  Pair pair;
  pair.run_for(20ms);
  pair.run_for(9s, 0);
  EXPECT_EQ(pair.dialer.count(Kind::interrupted), 1);
  pair.run_for(1s);
  EXPECT_EQ(pair.dialer.count(Kind::resumed), 1);
}

TEST(Link, IsLostWhenThePeerHasForgottenIt) {
  Pair pair;
  pair.run_for(20ms);
  pair.acceptor.endpoint.abort(pair.acceptor.link);
  pair.reset();
  pair.run_for(1s);
  EXPECT_EQ(pair.dialer.events.back(), Kind::lost);
}

Frame answer_to(Endpoint& acceptor, const Hello& hello) {
  std::string bytes;
  encode(hello, bytes);
  const LaneId lane = acceptor.on_accepted({}, {}, {});
  acceptor.on_bytes({}, lane, bytes);
  Batch batch;
  acceptor.pull({}, lane, batch, SIZE_MAX);
  bytes = batch.joined();
  while (const auto action = acceptor.next_action()) bytes += action->last_bytes;
  std::string_view rest = bytes;
  return FrameReader{}.next(rest).value().value();
}

TEST(Link, NegotiatesItsVersion) {
  Endpoint acceptor{1};
  EXPECT_EQ(std::get<Welcome>(answer_to(acceptor, {.newest_version = 99})).version, kNewestVersion);
  EXPECT_EQ(
      std::get<Reject>(answer_to(acceptor, {.oldest_version = 98, .newest_version = 99})).reason,
      Reject::Reason::no_common_version);
}

TEST(Link, RefusesALaneThatWasOvertaken) {
  Endpoint acceptor{1};
  const Cookie first =
      std::get<Welcome>(answer_to(acceptor, {.dialer = Cookie{7}, .generation = 2})).acceptor;
  EXPECT_EQ(std::get<Reject>(answer_to(acceptor, {.dialer = Cookie{7}, .generation = 1})).reason,
            Reject::Reason::stale);
  EXPECT_EQ(std::get<Welcome>(answer_to(acceptor, {.dialer = Cookie{7}, .generation = 3})).acceptor,
            first);
}

TEST(Link, OpensNoGhostForAHelloThatOutlivesItsLink) {
  Endpoint acceptor{1};
  answer_to(acceptor, {.dialer = Cookie{7}, .generation = 2});
  acceptor.abort(acceptor.next_event().value().link);
  EXPECT_EQ(std::get<Reject>(answer_to(acceptor, {.dialer = Cookie{7}, .generation = 1})).reason,
            Reject::Reason::unknown_link);
}

TEST(Link, LetsAnUrgentMessagePassAFullWindow) {
  Pair pair;
  pair.run_for(20ms);
  pair.acceptor.reads = false;
  for (int sent = 0; sent < 20; ++sent) {
    pair.dialer.endpoint.send(pair.dialer.link, std::string(1'000'000, 'x'));
  }
  pair.run_for(1s);
  pair.dialer.endpoint.send(pair.dialer.link, "now", Channel::urgent);
  pair.run_for(10ms);
  EXPECT_EQ(pair.acceptor.endpoint.receive(pair.now, pair.acceptor.link), "now");
}

// Written out as version 1 has them, without the fields that came later.
template <class... Fields>
std::string old_frame(std::uint8_t type, Fields... fields) {
  std::string bytes;
  put(bytes, static_cast<std::uint32_t>((sizeof fields + ...)), type, fields...);
  return bytes;
}

std::vector<Chunk> chunks_in(const std::string& bytes) {
  std::vector<Chunk> chunks;
  FrameReader reader;
  for (std::string_view rest = bytes; const auto frame = reader.next(rest).value();) {
    if (const auto* chunk = std::get_if<Chunk>(&*frame)) chunks.push_back(*chunk);
  }
  return chunks;
}

TEST(Link, FreesTheRoomOfASplitFrameAtTheNextHeartbeat) {
  std::string chunk;
  std::string heartbeat;
  encode(Chunk{.bytes = std::string(kMaxChunkBytes, 'x')}, chunk);
  encode(Ack{}, heartbeat);
  FrameReader reader;
  const auto gives_frame = [&](std::string_view input) {
    return reader.next(input).value().has_value();
  };
  const std::size_t before = HEAP_IN_USE;

  ASSERT_FALSE(gives_frame(std::string_view{chunk}.substr(0, 100)));
  ASSERT_TRUE(gives_frame(std::string_view{chunk}.substr(100)));
  EXPECT_GT(HEAP_IN_USE, before + kMaxChunkBytes / 2);
  ASSERT_TRUE(gives_frame(heartbeat));
  EXPECT_LT(HEAP_IN_USE, before + kMaxChunkBytes / 2);
}

TEST(Link, KeepsToOneChannelAndTheOldWindowWithVersion1) {
  using U16 = std::uint16_t;
  using U64 = std::uint64_t;
  Endpoint acceptor{1};
  const LaneId lane = acceptor.on_accepted({}, {}, {});
  const auto pull = [&] {
    Batch batch;
    acceptor.pull({}, lane, batch, SIZE_MAX);
    return chunks_in(batch.joined());
  };
  acceptor.on_bytes({}, lane, old_frame(0, U16{1}, U16{1}, U64{7}, U64{}, U64{1}, U64{}, 2000U));
  const LinkId link = acceptor.next_event().value().link;
  acceptor.send(link, std::string(20 * kMaxChunkBytes, 'x'));
  acceptor.send(link, "urgent", Channel::urgent);
  acceptor.close({}, link);
  EXPECT_EQ(pull().size(), 15U);

  acceptor.on_bytes({}, lane, old_frame(4, U64{15}));
  const std::vector<Chunk> rest = pull();
  EXPECT_EQ(rest.size(), 7U);
  EXPECT_EQ(std::ranges::count(rest, Channel::urgent, &Chunk::channel), 0);

  acceptor.on_bytes({}, lane, old_frame(4, U64{22}) + old_frame(3, U64{0}, Chunk::Kind::close));
  EXPECT_FALSE(acceptor.receive({}, link));
  EXPECT_FALSE(acceptor.has_links());
}

std::vector<Nic> two_nics(std::uint8_t host) {
  return {{"a", {Ip::v4(10, 1, 0, host), 24}}, {"b", {Ip::v4(10, 2, 0, host), 24}}};
}

TEST(Link, UsesOneLaneAtATimeWithVersion1) {
  Endpoint dialer{1};
  dialer.on_interfaces({}, two_nics(1));
  const LinkId link = dialer.dial({}, {}, Whereabouts{.nics = two_nics(2)});
  dialer.on_deadline({});
  std::vector<LaneId> greeting;
  while (const auto action = dialer.next_action()) {
    if (action->kind == Action::Kind::connect) dialer.on_secured(action->lane);
    if (action->kind == Action::Kind::flush) greeting.push_back(action->lane);
  }
  ASSERT_EQ(greeting.size(), 1U);
  dialer.on_bytes({}, greeting[0], old_frame(1, std::uint16_t{1}, Cookie{9}, std::uint64_t{0}));
  dialer.on_deadline(Instant{1s});
  std::vector<Action::Kind> actions;
  while (const auto action = dialer.next_action()) actions.push_back(action->kind);
  EXPECT_EQ(actions, std::vector{Action::Kind::drop});
  EXPECT_EQ(dialer.lanes_of(link).size(), 1U);
}

TEST(Link, GetsOneLaneToEachOfManyPeersFirst) {
  Endpoint dialer{1};
  dialer.on_interfaces({}, two_nics(1));
  for (std::uint8_t host = 2; host < 102; ++host) {
    dialer.dial({}, {}, Whereabouts{.nics = two_nics(host)});
  }
  const auto attempts_at = [&](Duration time) {
    dialer.on_deadline(Instant{time});
    int attempts = 0;
    while (dialer.next_action()) ++attempts;
    return attempts;
  };
  EXPECT_EQ(attempts_at(0s), 104);
  EXPECT_EQ(attempts_at(250ms), 96);  // None has answered.
}

TEST(Link, NeverTakesCorruptFramesForMoreMessagesThanWereSent) {
  for_all([](std::uint64_t seed) {
    Random random{seed};
    Pair pair;
    pair.dialer.endpoint.send(pair.dialer.link, "message");
    for (int round = 0; round < 10; ++round) {
      pair.run_for(500ms, random.below(30));
      for (Pair::Side* side : {&pair.dialer, &pair.acceptor}) {
        if (!side->in_flight.empty()) {
          side->in_flight[random.below(side->in_flight.size())] = static_cast<char>(random.next());
        }
      }
    }
    RC_ASSERT(
        std::cmp_less_equal(pair.acceptor.received.size(), pair.acceptor.count(Kind::opened)));
  });
}

// What the dialer makes of a handshake and a greeting from the acceptor.
std::expected<std::string, Fault> handshake(const Credential& offered, const Credential& accepted) {
  Tls dialer{offered, Plain::refused};
  const KeyFinder find_key = [&](std::string_view identity) {
    return identity == accepted.identity ? std::optional{accepted.key} : std::nullopt;
  };
  Tls acceptor{find_key, Plain::allowed};
  std::string plain;
  std::string wire;
  for (int flight = 0; flight < 3; ++flight) {
    TRY(dialer.decrypt(std::exchange(wire, {}), plain));
    dialer.take_for_wire(wire);
    if (acceptor.decrypt(std::exchange(wire, {}), plain) && acceptor.is_established()) {
      acceptor.encrypt("hello");
    }
    EXPECT_EQ(acceptor.has_seen_key(),
              offered.identity == accepted.identity && offered.key == accepted.key);
    acceptor.take_for_wire(wire);
    EXPECT_FALSE(wire.contains("hello"));
  }
  return plain;
}

TEST(Tls, NeedsTheSameKeyAndIdentity) {
  const Credential right{"worker", std::string(32, 'k')};
  EXPECT_EQ(handshake(right, right).value(), "hello");
  EXPECT_EQ(handshake({"worker", std::string(32, 'x')}, right).error().kind,
            Fault::Kind::wrong_key);
  EXPECT_EQ(handshake({"client", right.key}, right).error().kind, Fault::Kind::wrong_key);
}

}  // namespace
}  // namespace towline::link
