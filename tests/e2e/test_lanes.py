"""The link library between two hosts on two rails, which fail and heal under it."""

import re
import resource
import signal
import time

import pytest
from lab.cluster import eventually
from lab.peers import come_to_rest, part_in_order

DIALER, ACCEPTOR = 1, 2  # Their hosts.
BOTH_LANES = [("198.18.1.1", "198.18.1.2"), ("198.18.2.1", "198.18.2.2")]
INTERVAL = 1  # Between attempts at recovery, in seconds.
# bench/lanes.py holds recovery to two intervals exactly. Here the machine may be busy.
RECOVERY_TIME = 2 * INTERVAL + 2


@pytest.fixture
def peer_on(lab, make_peer):
    def start(host, **options):
        return make_peer(lab.on(host), **{"recovery_interval": f"{INTERVAL}s"} | options)

    return start


@pytest.fixture
def link(peer_on):
    """Makes a dialer, with the given options, and an acceptor, and waits for their lanes."""

    def make(lanes=BOTH_LANES, **options):
        dialer = peer_on(DIALER, **options)
        shared = {name: options[name] for name in ("encrypt", "lost_after") if name in options}
        acceptor = peer_on(ACCEPTOR, **shared)
        dialer.connect(acceptor)
        eventually(lambda: dialer.lanes_up() == lanes)
        return dialer, acceptor

    return make


def load(lab, *peers, rates=("100mbit", "100mbit")):
    """Keeps the rails full, so that every fault meets a message that is half sent."""
    for rail, rate in zip(lab.rails, rates, strict=True):
        lab.limit(DIALER, rail, rate)
    for peer in peers:
        peer.ask("load", "heavy")


def await_traffic(lab, rails, timeout=30):
    """Waits until each has carried, both ways, far more than heartbeats and handshakes."""
    start = {rail: lab.traffic(DIALER, rail) for rail in rails}

    def has_carried(rail):
        pairs = zip(lab.traffic(DIALER, rail), start[rail], strict=True)
        return all(now - before > 300_000 for now, before in pairs)

    eventually(lambda: all(map(has_carried, rails)), timeout)


def await_messages(*peers):
    """Waits for more than can have been on their way already."""
    goals = [(peer, peer.received() + 300) for peer in peers]
    eventually(lambda: all(peer.received() > goal for peer, goal in goals))


def await_down(peer, rails):
    def is_working(lane):
        return lane.state != "down" and int(lane.local.split(".")[2]) in rails

    eventually(lambda: not any(map(is_working, peer.lanes())))


def recoveries(peer):
    return sum(lane.recoveries for lane in peer.lanes())


def break_and_heal(lab, dialer, acceptor, fault, host, rails):
    await_traffic(lab, lab.rails)
    before = recoveries(dialer)
    for rail in rails:
        getattr(lab, fault)(host, rail)
    if fault != "reset":
        await_down(dialer, rails)
        if len(rails) < len(lab.rails):
            await_messages(dialer, acceptor)
        for rail in rails:
            lab.heal(host, rail)
    await_traffic(lab, rails, RECOVERY_TIME)
    eventually(lambda: recoveries(dialer) >= before + len(rails))


@pytest.mark.parametrize("encrypt", [True, False], ids=["tls", "plain"])
@pytest.mark.parametrize("fault", ["cut", "blackhole", "reset"])
def test_a_fault_of_either_rail_and_of_both_loses_nothing(lab, link, fault, encrypt):
    dialer, acceptor = link(encrypt=encrypt)
    load(lab, dialer, acceptor)
    one, other = (DIALER, ACCEPTOR) if encrypt else (ACCEPTOR, DIALER)
    for host, rails in [(one, [1]), (other, [2]), (one, [1, 2])]:
        break_and_heal(lab, dialer, acceptor, fault, host, rails)
    assert dialer.heard("lane_down") and dialer.heard("lane_up")
    part_in_order(dialer, acceptor)


@pytest.mark.parametrize(
    ("hosts", "rails"),
    [
        ([DIALER], [1]),
        ([ACCEPTOR], [1]),
        ([DIALER, ACCEPTOR], [2]),
        ([DIALER], [1, 2]),
        ([ACCEPTOR], [1, 2]),
    ],
    ids=["dialer", "acceptor", "both-ends", "all-of-the-dialer", "all-of-the-acceptor"],
)
def test_an_interface_that_returns_with_a_new_address_is_used_again(lab, link, hosts, rails):
    dialer, acceptor = link()
    load(lab, dialer, acceptor)
    await_traffic(lab, lab.rails)
    changed = [(host, rail) for host in hosts for rail in rails]
    for host, rail in changed:
        lab.cut(host, rail)
    await_down(dialer, rails)
    for host, rail in changed:
        lab.renumber(host, rail, 100 + host)
        lab.heal(host, rail)
    await_traffic(lab, rails, RECOVERY_TIME)
    expected = [(*lab.addresses(DIALER, r), *lab.addresses(ACCEPTOR, r)) for r in lab.rails]
    eventually(lambda: dialer.lanes_up() == expected)
    assert len(dialer.lanes()) == 2
    part_in_order(dialer, acceptor)


def test_a_rail_that_was_down_at_the_start_joins_later(lab, link):
    lab.cut(ACCEPTOR, 2)
    dialer, acceptor = link(BOTH_LANES[:1])
    lab.heal(ACCEPTOR, 2)
    eventually(lambda: dialer.lanes_up() == BOTH_LANES)
    part_in_order(dialer, acceptor)


def test_lanes_over_ipv6_alone_fail_and_heal(lab, link):
    for host in lab.hosts:
        for rail in lab.rails:
            lab.add_ipv6(host, rail)
            lab.remove_ipv4(host, rail)
    lanes = [(f"2001:db8:{rail}::1", f"2001:db8:{rail}::2") for rail in lab.rails]
    dialer, acceptor = link(lanes)
    load(lab, dialer, acceptor)
    await_traffic(lab, lab.rails)
    assert lab.reset(ACCEPTOR, 1) == 1
    lab.cut(DIALER, 2)
    eventually(lambda: [lane.state for lane in dialer.lanes()].count("down") == 1)
    await_messages(dialer, acceptor)
    lab.heal(DIALER, 2)
    eventually(lambda: dialer.lanes_up() == lanes and recoveries(dialer) >= 2)
    await_traffic(lab, lab.rails)
    part_in_order(dialer, acceptor)


def test_a_dual_stack_rail_has_one_lane_which_outlives_either_family(lab, peer_on):
    for host in lab.hosts:
        for rail in lab.rails:
            lab.add_ipv6(host, rail)
    dialer, acceptor = peer_on(DIALER), peer_on(ACCEPTOR)
    dialer.connect(acceptor)
    load(lab, dialer, acceptor)
    await_traffic(lab, lab.rails)
    eventually(lambda: len(dialer.lanes()) == len(dialer.lanes_up()) == 2)
    lab.remove_ipv4(ACCEPTOR, 1)
    lab.ip(ACCEPTOR, "-6", "address", "flush", "dev", "rail2")
    eventually(lambda: dialer.lanes_up() == [BOTH_LANES[1], ("2001:db8:1::1", "2001:db8:1::2")])
    part_in_order(dialer, acceptor)


@pytest.mark.parametrize(
    ("host", "choice"),
    [
        (DIALER, {"interfaces": "rail2"}),
        (ACCEPTOR, {"interfaces": "ib*,198.18.2.0/24"}),
        (DIALER, {"interfaces": "rail*", "exclude_interfaces": "198.18.1.0/24"}),
        (ACCEPTOR, {"exclude_interfaces": "r*1"}),
        (DIALER, {"env": {"TOWLINE_INTERFACES": "rail2"}}),
        (ACCEPTOR, {"env": {"TOWLINE_EXCLUDE_INTERFACES": "rail1"}}),
    ],
)
def test_only_the_chosen_interfaces_are_used(lab, peer_on, host, choice):
    dialer, acceptor = (peer_on(each, **(choice if each == host else {})) for each in lab.hosts)
    dialer.connect(acceptor)
    load(lab, dialer, acceptor)
    await_messages(dialer, acceptor)
    eventually(lambda: dialer.lanes_up() == BOTH_LANES[1:])
    part_in_order(dialer, acceptor)
    assert sum(lab.traffic(DIALER, 1)) < 2_000


def test_an_address_that_both_hosts_have_is_left_alone(lab, peer_on):
    for host in lab.hosts:
        lab.add_dead_end(host, "docker0", "172.17.0.1/16")
    # A dial of that address would reach this twin, which would even accept the key.
    twin, acceptor = (peer_on(host, port=7000, key="5" * 64) for host in lab.hosts)
    assert "172.17.0.1" in acceptor.contact()
    dialer = peer_on(DIALER)
    dialer.connect(acceptor)
    eventually(lambda: dialer.lanes_up() == BOTH_LANES)
    assert len(dialer.lanes()) == 2
    part_in_order(dialer, acceptor)
    assert twin.finish() == []


@pytest.mark.parametrize("silent", [1, 2])
def test_an_unreachable_address_does_not_delay_the_start(lab, peer_on, silent):
    lab.blackhole(ACCEPTOR, silent)
    lab.add_dead_end(ACCEPTOR, "private", "10.9.9.9/24")
    dialer, acceptor = (peer_on(host, recovery_interval="1m") for host in lab.hosts)
    dialer.ask("connect", acceptor.contact())
    dialer.ask("send", 100, 100_000)
    eventually(lambda: acceptor.received() == 100, 5)  # A dial is given up after 10 s.
    part_in_order(dialer, acceptor)


def test_hosts_without_a_common_subnet_meet_through_the_routing_table(lab, link):
    lab.cut(DIALER, 2)
    lab.remove_ipv4(ACCEPTOR, 1)
    lab.ip(ACCEPTOR, "address", "add", "10.7.0.2/24", "dev", "rail1")
    lab.ip(ACCEPTOR, "route", "add", "198.18.1.0/24", "dev", "rail1")
    lab.ip(DIALER, "route", "add", "10.7.0.0/24", "dev", "rail1")
    dialer, acceptor = link([("198.18.1.1", "10.7.0.2")])
    dialer.ask("load", "light")
    assert lab.reset(DIALER, 1) == 1
    await_messages(acceptor)
    part_in_order(dialer, acceptor)


def test_a_failed_connect_lists_each_address_with_its_error(lab, peer_on):
    lab.add_dead_end(ACCEPTOR, "private", "10.9.9.9/24")
    lab.blackhole(ACCEPTOR, 2)
    acceptor = peer_on(ACCEPTOR)
    contact = acceptor.contact()
    acceptor.finish()
    dialer = peer_on(DIALER, lost_after="2s")
    dialer.ask("connect", contact)
    for cause in (r"198\.18\.1\.2[^;]*refused", r"198\.18\.2\.2", r"10\.9\.9\.9[^;]*unreachable"):
        assert re.search(cause, dialer.hear("lost"))
    assert dialer.finish() == ["lost"]


def test_peers_on_one_host_use_loopback_only(lab, peer_on):
    one, other = peer_on(DIALER), peer_on(DIALER)
    one.connect(other)
    one.ask("load", "light")
    await_messages(other)
    assert [(lane.local, lane.remote) for lane in one.lanes()] == [("127.0.0.1", "127.0.0.1")]
    for rail in lab.rails:
        lab.cut(DIALER, rail)
    await_messages(other)
    part_in_order(one, other)


@pytest.mark.parametrize("rates", [("120mbit", "40mbit"), ("40mbit", "120mbit")])
def test_bulk_is_striped_in_proportion_to_speed(lab, link, rates):
    dialer, acceptor = link()
    load(lab, rates=rates)
    dialer.ask("send", 40, 1 << 20)
    come_to_rest(dialer, acceptor)
    slow, fast = (lab.traffic(DIALER, rates.index(rate) + 1)[0] for rate in ("40mbit", "120mbit"))
    assert 1.8 < fast / slow < 5
    assert fast + slow < 1.5 * (40 << 20)  # Little is sent twice.
    assert sum(lane.bytes_sent for lane in dialer.lanes()) >= 40 << 20
    assert all(lane.round_trip_ns > 0 for lane in dialer.lanes())


def test_an_urgent_message_overtakes_a_backlog(lab, link):
    dialer, acceptor = link()
    load(lab, rates=("10mbit", "10mbit"))
    assert dialer.ask("send", 1000, 100_000, "no-wait") == "full"
    backlog = dialer.sent()
    assert dialer.ask("send", 1, 16, "urgent") == "queued"
    overtaken_by = eventually(lambda: int(acceptor.ask("last-small")))
    assert overtaken_by < backlog / 3
    for rail in lab.rails:
        lab.limit(DIALER, rail, "off")
    part_in_order(dialer, acceptor)


def test_recovery_gives_up_after_its_retries_and_says_so(lab, link):
    dialer, acceptor = link(recovery_interval="500ms", recovery_retries=2)
    lab.blackhole(ACCEPTOR, 2)
    eventually(lambda: any("no retries are left" in text for text in dialer.heard("lane_down")))
    lab.heal(ACCEPTOR, 2)
    dialer.ask("load", "light")
    time.sleep(1.5)
    assert dialer.lanes_up() == BOTH_LANES[:1]

    lab.cut(ACCEPTOR, 1)  # With no lane left, it is tried again after all.
    eventually(lambda: dialer.lanes_up() == BOTH_LANES[1:])
    part_in_order(dialer, acceptor)


@pytest.mark.parametrize(
    ("interfaces", "lanes", "rails"),
    [("rail1,rail2", 2, [2]), ("rail1,rail2", 2, [1, 2]), ("rail1", 1, [1])],
    ids=["one-lane", "every-lane", "only-lane"],
)
def test_a_recovery_that_cannot_start_is_reported_and_tried_again(
    lab, link, interfaces, lanes, rails
):
    dialer, acceptor = link(BOTH_LANES[:lanes], interfaces=interfaces)
    dialer.ask("load", "light")
    limits = resource.prlimit(dialer.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(dialer.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    for rail in rails:
        lab.reset(ACCEPTOR, rail)
    eventually(lambda: any("Too many open files" in text for text in dialer.heard("lane_down")))
    resource.prlimit(dialer.process.pid, resource.RLIMIT_NOFILE, limits)
    eventually(lambda: dialer.lanes_up() == BOTH_LANES[:lanes])
    part_in_order(dialer, acceptor)


@pytest.mark.parametrize("fault", ["cut", "blackhole", "reset"])
def test_a_close_that_meets_a_fault_is_still_orderly(lab, link, fault):
    dialer, acceptor = link()
    load(lab, dialer, acceptor)
    await_traffic(lab, lab.rails)
    acceptor.ask("close")
    for rail in lab.rails:
        getattr(lab, fault)(DIALER, rail)
    if fault != "reset":
        await_down(dialer, lab.rails)
        lab.heal(DIALER, 2)
    lab.limit(DIALER, 2, "off")
    part_in_order(dialer, acceptor)


@pytest.mark.parametrize("victim", [0, 1], ids=["dialer", "acceptor"])
@pytest.mark.parametrize("silent_rails", [[], [2], [1, 2]], ids=["plainly", "half-cut", "cut-off"])
def test_a_death_reaches_a_peer_that_only_waits_exactly_once(lab, link, victim, silent_rails):
    # An acceptor whose lanes merely fell silent cannot tell a death from a firewall.
    must_wait = victim == 0 and len(silent_rails) == 2
    peers = link(lost_after="8s" if must_wait else "1h")
    survivor = peers[1 - victim]
    eventually(lambda: len(survivor.lanes_up()) == 2)
    for rail in silent_rails:
        lab.blackhole(DIALER, rail)
    await_down(survivor, silent_rails)
    peers[victim].kill()
    for rail in silent_rails:
        lab.heal(DIALER, rail)
    survivor.hear("lost")
    assert survivor.ask("send", 1, 16) == "gone"
    assert [kind for kind in survivor.finish() if kind != "lane_down"] == ["connected", "lost"]


def test_a_peer_that_stays_out_of_reach_is_lost_to_both(lab, peer_on):
    dialer, acceptor = (peer_on(host, lost_after="2s") for host in lab.hosts)
    dialer.connect(acceptor)
    for rail in lab.rails:
        lab.blackhole(DIALER, rail)
    dialer.ask("send", 1, 16)
    assert dialer.ask("close-all") == "incomplete"
    for peer in (dialer, acceptor):
        peer.hear("lost")
        assert [kind for kind in peer.finish() if "lane" not in kind] == ["connected", "lost"]


def test_an_address_that_returns_gets_its_old_lane_back(lab, link):
    dialer, acceptor = link()
    lab.remove_ipv4(DIALER, 2)
    dialer.hear("lane_down")
    lab.ip(DIALER, "address", "add", "198.18.2.1/24", "dev", "rail2")
    dialer.hear("lane_up")
    eventually(lambda: len(acceptor.lanes_up()) == 2)
    assert (len(dialer.lanes()), len(acceptor.lanes())) == (2, 2)


def test_a_contact_names_a_network_that_is_down_for_now(lab, peer_on):
    lab.cut(ACCEPTOR, 2)
    dialer, acceptor = (peer_on(host, interfaces="rail2") for host in lab.hosts)
    contact = acceptor.contact()
    lab.heal(ACCEPTOR, 2)
    dialer.ask("connect", contact)
    acceptor.hear("connected")


def test_a_firewall_that_refuses_knocks_is_no_death(lab, link):
    dialer, acceptor = link()
    rule = "iifname != lo tcp flags syn / syn,ack reject with tcp reset"
    chain = f"chain c {{ type filter hook input priority 0; {rule}; }}"
    lab.run(DIALER, "nft", f"table inet t {{ {chain}; }}")
    dialer.process.send_signal(signal.SIGSTOP)
    eventually(lambda: not acceptor.lanes_up())
    time.sleep(1.5)
    dialer.process.send_signal(signal.SIGCONT)
    eventually(lambda: len(acceptor.lanes_up()) == 2)
    part_in_order(dialer, acceptor)
