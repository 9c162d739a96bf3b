"""Faults that overlap. Each is a generator, which waits at its `yield` to be undone.

It may yield the seconds until then.
"""

import contextlib
import os
import signal
import time
from collections import Counter

from soak.checker import require
from soak.site import IMPATIENT, IMPATIENT_HOST, PATIENCE, POSTS, VETERAN

LONGEST_FAULT = 3
LONG_FAULT = "worker given up"
DEADLY_FAULTS = ("server killed", "worker killed", LONG_FAULT)


def has_joined(worker):
    return "On server lost" in worker.log.read_text()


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


def give_up_worker(site, is_frozen):
    """It is frozen or cut off until the server has given its tasks, which hang, to others."""
    worker = site.workers[IMPATIENT]
    must_end = has_joined(worker)
    worker.doom.touch()
    fault = (
        freeze(site, IMPATIENT)
        if is_frozen
        else break_rails(site, "blackhole", IMPATIENT_HOST, [1, 2])
    )
    next(fault)
    yield PATIENCE + 8
    require(not must_end or worker.poll() is not None, f"{worker.name} has outlived its timeout")
    next(fault, None)
    worker.kill()
    worker.wait()
    site.start_worker(IMPATIENT)


class Mischief:
    def __init__(self, site, dice, left_out):
        self.site, self.dice, self.left_out = site, dice, left_out
        self.counts = Counter()
        self.in_force = {}  # By what they have hit: when to undo them, and how.
        self.deck, self.deals = [], 0

    def draw(self):
        """From a deck, so that even a short soak has every kind."""
        site, dice = self.site, self.dice
        post = dice.choice(list(POSTS))
        mortal = dice.choice([each for each in POSTS if each != VETERAN])
        host, rails = dice.randrange(1, IMPATIENT_HOST), dice.choice([[1], [2], [1, 2]])
        faults = {
            "server killed": ("server", kill_server(site)),
            "server frozen": ("server", freeze(site)),
            "worker killed": (mortal, kill_worker(site, mortal)),
            "worker frozen": (post, freeze(site, post)),
            "disk full": ("disk", fill_disk(site)),
            LONG_FAULT: (IMPATIENT, give_up_worker(site, is_frozen=dice.random() < 0.5)),
        }
        for how in ("cut", "blackhole", "reset"):
            faults[f"rails {how}"] = (host, break_rails(site, how, host, rails))
        if not self.deck:
            # The long one holds up every job, so only each third deck has it.
            kinds = [kind for kind in faults if kind != LONG_FAULT or self.deals % 3 == 0]
            kinds = [kind for kind in kinds if kind not in self.left_out]
            self.deck, self.deals = dice.sample(kinds, len(kinds)), self.deals + 1
        return self.deck[-1], *faults[self.deck[-1]]

    def strike(self, spares_server):
        kind, target, fault = self.draw()
        if target in self.in_force:
            return
        self.deck.pop()
        if kind == "server killed" and spares_server:
            return
        seconds = next(fault) or self.dice.uniform(0, LONGEST_FAULT)
        self.counts[kind] += 1
        self.in_force[target] = (time.monotonic() + seconds, fault)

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
                could_not_start = worker.returncode == 1 and not has_joined(worker)
                timed_out = post == IMPATIENT and worker.returncode in (1, -signal.SIGKILL)
                require(could_not_start or timed_out, f"{worker.name} has ended; see {worker.log}")
                site.start_worker(post)
