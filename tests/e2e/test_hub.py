"""The link library on loopback: keys, options, sizes and the ends of a link."""

import contextlib
import signal
import struct
import time

import pytest
from lab.cluster import eventually
from lab.peers import HubError, come_to_rest, part_in_order
from lab.relay import Relay

KEY = "5" * 64


@pytest.fixture
def start(make_peer):
    return lambda **options: make_peer(**{"interfaces": "lo"} | options)


@pytest.fixture
def pair(start):
    dialer, acceptor = start(), start()
    dialer.connect(acceptor)
    return dialer, acceptor


def port_of(peer):
    return int(peer.contact().rpartition(":")[2].partition("/")[0])


@pytest.mark.parametrize("options", [{}, {"encrypt": False, "busy_poll": True}], ids=str)
def test_threads_send_both_ways_at_full_speed(start, options):
    peers = start(**options), start(**options)
    peers[0].connect(peers[1])
    for peer in peers:
        peer.ask("load", "heavy")
    eventually(lambda: all(peer.received() > 500 for peer in peers))
    part_in_order(*peers)


def test_a_message_may_be_larger_than_every_window(pair):
    dialer, acceptor = pair
    assert dialer.ask("send", 2, 50 << 20) == "queued"
    assert acceptor.ask("send", 2, 20 << 20, "urgent") == "queued"
    part_in_order(dialer, acceptor)


def test_a_hub_serves_many_peers(start):
    acceptor = start()
    dialers = [start() for _ in range(8)]
    for dialer in dialers:
        dialer.ask("connect", acceptor.contact())
        dialer.ask("send", 200, 10_000)
    assert all(dialer.finish() == ["connected", "closed"] for dialer in dialers)
    eventually(lambda: len(acceptor.heard("closed")) == 8)
    assert acceptor.received() == 8 * 200
    assert sorted(acceptor.finish()) == ["closed"] * 8 + ["connected"] * 8


@pytest.mark.parametrize("leaver", [0, 1], ids=["dialer", "acceptor"])
def test_a_program_that_ends_delivers_what_it_sent_and_is_no_error(pair, leaver):
    stayer = pair[1 - leaver]
    pair[leaver].ask("send", 100, 100_000)
    assert pair[leaver].finish() == ["connected", "closed"]
    stayer.hear("closed")
    assert stayer.received() == 100
    assert stayer.ask("send", 1, 16) == "gone"
    assert stayer.finish() == ["connected", "closed"]


def test_both_may_close_at_once(start):
    for _ in range(10):
        peers = start(), start()
        peers[0].connect(peers[1])
        for peer in peers:
            peer.process.stdin.close()
        assert [peer.finish() for peer in peers] == [["connected", "closed"]] * 2


@pytest.mark.parametrize("victim", [0, 1], ids=["dialer", "acceptor"])
def test_a_death_is_told_once_and_frees_a_sender_that_waits_for_room(pair, victim):
    survivor = pair[1 - victim]
    pair[victim].process.send_signal(signal.SIGSTOP)
    assert survivor.ask("send", 1000, 1 << 20, "no-wait") == "full"
    survivor.ask("load", "heavy")
    pair[victim].kill()
    survivor.hear("lost")
    survivor.ask("rest")
    assert [kind for kind in survivor.finish() if kind != "lane_down"] == ["connected", "lost"]


def test_a_frozen_peer_is_not_taken_for_dead(start):
    dialer, acceptor = (start(recovery_interval="200ms") for _ in range(2))
    dialer.connect(acceptor)
    dialer.ask("load", "light")
    acceptor.process.send_signal(signal.SIGSTOP)
    dialer.hear("lane_down")
    time.sleep(1)
    acceptor.process.send_signal(signal.SIGCONT)
    part_in_order(dialer, acceptor)


def test_a_successor_on_the_same_port_is_not_taken_for_the_peer(start):
    dialer, acceptor = start(), start(key=KEY)
    dialer.connect(acceptor)
    port = port_of(acceptor)
    dialer.process.send_signal(signal.SIGSTOP)
    acceptor.kill()
    successor = start(key=KEY, port=port)
    successor.contact()
    dialer.process.send_signal(signal.SIGCONT)
    dialer.hear("lost")
    assert successor.finish() == []


@pytest.mark.parametrize("acceptor_encrypts", [True, False])
@pytest.mark.parametrize("dialer_encrypts", [True, False])
def test_lanes_are_plain_only_if_both_agree(start, dialer_encrypts, acceptor_encrypts):
    dialer, acceptor = start(encrypt=dialer_encrypts), start(encrypt=acceptor_encrypts, key=KEY)
    with contextlib.closing(Relay(port_of(acceptor), records=True)) as relay:
        dialer.ask("connect", f"{KEY}@127.0.0.1:{relay.port}")
        dialer.ask("send", 10, 1000)
        come_to_rest(dialer, acceptor)
        part_in_order(dialer, acceptor)
    assert len(relay.record) > 10_000
    label_of_the_last = struct.pack("IIQ", 0, 1000, 9)
    assert (label_of_the_last in relay.record) == (not dialer_encrypts and not acceptor_encrypts)
    assert bytes.fromhex(KEY) not in relay.record and KEY.encode() not in relay.record


@pytest.mark.parametrize("encrypt", [True, False], ids=["tls", "plain"])
def test_a_wrong_key_is_refused_at_once(start, encrypt):
    dialer, acceptor = start(encrypt=encrypt), start(encrypt=encrypt)
    dialer.ask("connect", f"{KEY}@127.0.0.1:{port_of(acceptor)}")
    dialer.ask("send", 1, 16)
    assert "key" in dialer.hear("lost")
    assert acceptor.received() == 0
    assert (dialer.finish(), acceptor.finish()) == (["lost"], [])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"key": "secret"}, "64 hexadecimal digits"),
        ({"colour": "red"}, "colour"),
        ({"recovery_interval": "soon"}, "soon"),
        ({"recovery_interval": "0s"}, "recovery.interval"),
        ({"recovery_retries": "-1"}, "-1"),
        ({"lost_after": "never!"}, "never!"),
        ({"interfaces": "10.0.0.0/33"}, "10.0.0.0/33"),
        ({"interfaces": "no-such-interface"}, "no-such-interface"),
        ({"env": {"TOWLINE_RECOVERY_RETRIES": "many"}}, "TOWLINE_RECOVERY_RETRIES"),
    ],
    ids=str,
)
def test_a_bad_option_is_named(start, options, cause):
    with pytest.raises(HubError, match=cause):
        start(**options).contact()


def test_a_port_in_use_is_named(start):
    port = port_of(start())
    with pytest.raises(HubError, match=f"{port}.*in use"):
        start(port=port).contact()


def test_a_bad_contact_is_refused_without_showing_its_key(start):
    peer = start()
    here = f"127.0.0.1:{port_of(peer)}"
    places = ["", "127.0.0.1", ":1", "127.0.0.1:0", "127.0.0.1:65536", "127.0.0.1:http"]
    for contact in ["", here, f"{KEY[1:]}@{here}", *(f"{KEY}@{place}" for place in places)]:
        with pytest.raises(HubError, match=r"contact|64 hexadecimal digits") as caught:
            peer.ask("connect", contact)
        assert KEY[1:] not in str(caught.value)
    assert peer.finish() == []
