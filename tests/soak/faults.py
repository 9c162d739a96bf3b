"""Faults that overlap. Each is a generator, which waits at its `yield` to be undone."""

import contextlib
import os
import signal
import time
from collections import Counter

from soak.checker import require
from soak.site import POSTS, VETERAN

LONGEST_FAULT = 3


def kill_server(site):
    site.server.kill()
    site.server.wait()
    yield
    site.start_server()


def kill_worker(site, post):
    worker = site.workers[post]
    site.killed.add(worker.name)
    worker.kill()
    worker.wait()
    yield
    site.start_worker(post)


def freeze(site, post=None):
    process = site.workers[post] if post else site.server
    process.send_signal(signal.SIGSTOP)
    yield
    process.send_signal(signal.SIGCONT)


def fill_disk(site):
    with (site.disk / "filler").open("wb", buffering=0) as filler, contextlib.suppress(OSError):
        while True:
            filler.write(bytes(1 << 20))
    yield
    os.unlink(filler.name)


def break_rails(site, how, host, rails):
    for rail in rails:
        getattr(site.lab, how)(host, rail)
    yield
    for rail in rails:
        site.lab.heal(host, rail)


class Mischief:
    def __init__(self, site, dice):
        self.site, self.dice = site, dice
        self.counts = Counter()
        self.in_force = {}  # By what they have hit: when to undo them, and how.
        self.deck = []

    def draw(self):
        """From a deck, so that even a short soak has every kind."""
        site, dice = self.site, self.dice
        post = dice.choice(list(POSTS))
        mortal = dice.choice([each for each in POSTS if each != VETERAN])
        host, rails = dice.choice(site.lab.hosts), dice.choice([[1], [2], [1, 2]])
        faults = {
            "server killed": ("server", kill_server(site)),
            "server frozen": ("server", freeze(site)),
            "worker killed": (mortal, kill_worker(site, mortal)),
            "worker frozen": (post, freeze(site, post)),
            "disk full": ("disk", fill_disk(site)),
        }
        for how in ("cut", "blackhole", "reset"):
            faults[f"rails {how}"] = (host, break_rails(site, how, host, rails))
        self.deck = self.deck or dice.sample(list(faults), len(faults))
        return self.deck[-1], *faults[self.deck[-1]]

    def strike(self, spares_server):
        kind, target, fault = self.draw()
        if target in self.in_force:
            return
        self.deck.pop()
        if kind == "server killed" and spares_server:
            return
        next(fault)
        self.counts[kind] += 1
        self.in_force[target] = (time.monotonic() + self.dice.uniform(0, LONGEST_FAULT), fault)

    def tend(self):
        """Undoes what is due. What could not start during a fault is started again."""
        site = self.site
        for target, (due, fault) in list(self.in_force.items()):
            if due <= time.monotonic():
                del self.in_force[target]
                next(fault, None)
        if "server" not in self.in_force and site.server.poll() is not None:
            require(
                site.server.returncode == 1 and "No space" in site.server.log.read_text(),
                f"the server has ended; see {site.server.log}",
            )
            site.start_server()
        for post, worker in site.workers.items():
            if post not in self.in_force and worker.poll() is not None:
                has_joined = "On server lost" in worker.log.read_text()
                require(
                    worker.returncode == 1 and not has_joined,
                    f"{worker.name} has ended; see {worker.log}",
                )
                site.start_worker(post)
