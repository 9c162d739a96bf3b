"""Fault after fault on one link, which must leave no memory or descriptor behind."""

import random

import pytest
from lab.cluster import ROOT, eventually
from lab.peers import come_to_rest, part_in_order

SANITIZED = pytest.mark.sanitized


def is_whole(*peers):
    return all(len(peer.lanes_up()) == 2 for peer in peers)


def go_through_faults(lab, dialer, acceptor, cycles):
    """Each cycle loses one lane or both, under load, and ends when they are rebuilt."""
    dice = random.Random(cycles)
    for peer in (dialer, acceptor):
        peer.ask("load", "light")
    for cycle in range(cycles):
        (fault,) = dice.choices([lab.reset, lab.cut, lab.blackhole], [92, 4, 4])
        host, rails = dice.choice(lab.hosts), dice.choice([[1], [2], [1, 2]])
        news = len(dialer.news)
        try:
            go_through_fault(lab, dialer, fault, host, rails)
        except AssertionError as error:
            error.add_note(f"Cycle {cycle}: {fault.__name__} of host {host} on rails {rails}")
            error.add_note(f"{dialer.news[news:]}\n{dialer.lanes()}\n{acceptor.lanes()}")
            raise
    come_to_rest(dialer, acceptor)
    eventually(lambda: is_whole(dialer, acceptor))


def go_through_fault(lab, dialer, fault, host, rails):
    losses, returns = len(dialer.heard("lane_down")), len(dialer.heard("lane_up"))

    def reset_hits_a_lane():  # It may find only what is left of an earlier one.
        for rail in rails:
            lab.reset(host, rail)
        return len(dialer.heard("lane_down")) > losses

    if fault == lab.reset:
        eventually(reset_hits_a_lane)
    else:
        for rail in rails:
            fault(host, rail)
        eventually(lambda: [lane.state for lane in dialer.lanes()].count("down") >= len(rails))
        for rail in rails:
            lab.heal(host, rail)
    eventually(lambda: len(dialer.heard("lane_up")) > returns and is_whole(dialer))


@pytest.mark.parametrize(
    ("preset", "cycles"),
    [
        ("release", 50),
        pytest.param("sanitize", 1000, marks=SANITIZED),
        pytest.param("threads", 1000, marks=SANITIZED),
    ],
)
def test_fault_cycles_leak_nothing(lab, make_peer, preset, cycles):
    program = ROOT / "build" / preset / "bin/link_peer"
    # g++ 12's sanitizers cannot start where addresses are randomized as widely as newer kernels do.
    prefixes = ([*lab.on(host), "setarch", "--addr-no-randomize"] for host in lab.hosts)
    peers = [make_peer(prefix, program, recovery_interval="200ms") for prefix in prefixes]
    peers[0].connect(peers[1])
    eventually(lambda: is_whole(*peers))
    descriptors = [peer.descriptors() for peer in peers]

    go_through_faults(lab, *peers, 30)  # Buffers grow to their working size.
    heaps = [int(peer.ask("heap")) for peer in peers]
    go_through_faults(lab, *peers, cycles)

    eventually(lambda: all(p.descriptors() <= d for p, d in zip(peers, descriptors, strict=True)))
    # LeakSanitizer misses what is kept until the hub is destroyed.
    growth = [int(peer.ask("heap")) - heap for peer, heap in zip(peers, heaps, strict=True)]
    print(f"The heaps, of {heaps} bytes, grew by {growth}.")
    assert max(growth) < 2 << 20
    part_in_order(*peers)
