#include "link/protocol/routes.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/random.hpp"
#include "io/address.hpp"
#include "link/protocol/flight.hpp"
#include "unit/property.hpp"

namespace towline::link {
namespace {

using Lines = std::vector<std::string>;

Ip ip(std::string_view text) { return io::parse_ip(text).value(); }

Nic nic(std::string name, std::string_view address, bool is_usable = true) {
  return {std::move(name), io::parse_subnet(address).value(), is_usable};
}

Lines plan(const std::vector<Nic>& ours, const Whereabouts& peer) {
  Lines lines;
  for (const Route& route : plan_routes(ours, peer)) {
    std::string& line = lines.emplace_back();
    for (const Path& path : route.paths) {
      line += fmt::format("({}>{})", path.local ? path.local->text() : "", path.remote.text());
    }
  }
  return lines;
}

TEST(Ip, IsWrittenAsTheSystemWritesIt) {
  for_all([](std::uint64_t seed) {
    Random random{seed};
    Ip address{.is_v6 = true};
    for (auto& byte : address.bytes) byte = random.one_in(4) ? random.below(256) : 0;
    std::array<char, INET6_ADDRSTRLEN> text{};
    const std::string expected = ::inet_ntop(AF_INET6, &address.bytes, text.data(), text.size());
    RC_ASSERT(expected.contains('.') || address.text() == expected);
    RC_ASSERT(io::parse_ip(address.text()) == address);
  });
}

TEST(Ip, SubnetsEndAtAnyBit) {
  const Subnet subnet = io::parse_subnet("10.1.16.9/20").value();
  EXPECT_TRUE(subnet.contains(ip("10.1.31.255")));
  EXPECT_FALSE(subnet.contains(ip("10.1.32.0")));
  EXPECT_FALSE(subnet.contains(ip("a01:1009::")));
  EXPECT_FALSE(io::parse_subnet("10.1.0.0/33"));
}

TEST(Routes, PairInterfacesBySubnetAndGiveBothFamiliesOneLane) {
  EXPECT_EQ(plan({nic("eth0", "10.1.0.1/24"), nic("eth0", "fd01::1/64"), nic("ib0", "fd02::1/64")},
                 {.nics = {nic("eth0", "10.1.0.2/24"), nic("eth0", "fd01::2/64"),
                           nic("ib0", "fd02::2/64")}}),
            (Lines{"(10.1.0.1>10.1.0.2)(fd01::1>fd01::2)", "(fd02::1>fd02::2)"}));
}

TEST(Routes, SkipAnAddressThatIsAlsoOursOrBehindAnUnusableInterface) {
  EXPECT_EQ(plan({nic("docker0", "172.17.0.1/16"), nic("eth0", "10.1.0.1/24", false),
                  nic("eth1", "10.2.0.1/24")},
                 {.nics = {nic("docker0", "172.17.0.1/16"), nic("eth0", "10.1.0.2/24"),
                           nic("eth1", "10.2.0.2/24")}}),
            Lines{"(10.2.0.1>10.2.0.2)"});
}

TEST(Routes, LeaveOtherSubnetsToTheRoutingTableButNeverLinkLocalOnes) {
  EXPECT_EQ(plan({nic("eth0", "10.1.0.1/24")},
                 {.nics = {nic("eth0", "10.9.0.2/24"), nic("usb0", "169.254.7.7/16")},
                  .host = "head",
                  .host_addresses = {ip("192.0.2.7")}}),
            (Lines{"(>10.9.0.2)", "(>192.0.2.7)"}));
}

TEST(Routes, UseOnlyLoopbackOnOneHost) {
  const std::vector<Nic> nics{nic("eth0", "10.1.0.1/24"), nic("ib0", "10.2.0.1/24")};
  EXPECT_EQ(plan(nics, {.nics = nics, .host = "head", .host_addresses = {ip("10.1.0.1")}}),
            Lines{"(>127.0.0.1)"});
}

TEST(Round, TrustsOneAnswerAtFirstContactButOnlyAllOfThemLater) {
  const std::set<Ip> both{ip("10.1.0.2"), ip("10.2.0.2")};
  const std::map<Ip, Fault> faults{{ip("10.1.0.2"), {Fault::Kind::refused, "refused"}},
                                   {ip("10.2.0.2"), {Fault::Kind::silent, "silent"}}};
  const Round::Verdict first = Round{both, {}, {}, faults}.judge({.port = 7});
  EXPECT_EQ(first.fault.kind, Fault::Kind::refused);
  EXPECT_EQ(first.fault.detail, "10.1.0.2:7: refused; 10.2.0.2:7: silent");
  EXPECT_FALSE(first.is_certain);
  EXPECT_EQ((Round{both, {}, both, faults}.judge({}).fault.kind), Fault::Kind::silent);
  EXPECT_TRUE((Round{both, {}, {ip("10.1.0.2")}, faults}.judge({}).is_certain));
}

TEST(Round, IsNotCertainWhileAnAddressCannotBeAsked) {
  const Ip open = ip("10.1.0.2");
  const Ip blocked = ip("10.2.0.2");
  Round round{{open}, {blocked}, {}, {{open, {Fault::Kind::refused, "refused"}}}};
  EXPECT_FALSE(round.judge({}).is_certain);
  EXPECT_TRUE(round.judge({}).fault.detail.contains("10.2.0.2:0: the interface"));
  round.proven = {open, blocked};
  EXPECT_FALSE(round.judge({}).is_certain);
}

TEST(Routes, KnowOurOwnHostUnderAnOutdatedAddress) {
  EXPECT_EQ(plan({nic("eth0", "10.1.0.1/24"), nic("ib0", "10.2.0.9/24")},
                 {.nics = {nic("", "10.1.0.1"), nic("", "10.2.0.1")}, .claims_our_host = true}),
            Lines{"(>127.0.0.1)"});
}

// It has carried a megabyte in `time`.
Flight measured(Duration time) {
  Flight flight;
  flight.add({}, {.end = 1'000'000});
  flight.on_receipt(Instant{time}, 1'000'000);
  return flight;
}

TEST(Striping, UsesASlowLaneOnlyForABacklogThatOutlastsIt) {
  const Flight fast = measured(1ms);
  const Flight slow = measured(100ms);
  const std::array all{&fast, &slow};
  EXPECT_TRUE(should_carry(fast, all, 64'000, 1'000'000));
  EXPECT_FALSE(should_carry(slow, all, 64'000, 1'000'000));
  EXPECT_TRUE(should_carry(slow, all, 64'000, 8'000'000));
}

TEST(Striping, NeverLeavesAChunkToNobody) {
  for_all([](std::uint64_t seed) {
    Random random{seed};
    std::array<Flight, 3> flights;
    for (Flight& each : flights) {
      if (!random.one_in(3)) each = measured(random.between(1ms, 5ms));
    }
    const std::array<const Flight*, 3> all{&flights.at(0), &flights.at(1), &flights.at(2)};
    const std::size_t chunk = 1 + random.below(64'000);
    RC_ASSERT(std::ranges::any_of(
        flights, [&](const Flight& each) { return should_carry(each, all, chunk, chunk); }));
  });
}

}  // namespace
}  // namespace towline::link
