"""Runs work of every kind under faults, and checks the promises of docs/failures.md."""

import argparse
import contextlib
import random
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

from lab.hosts import Lab

from soak.campaigns import CAMPAIGNS
from soak.checker import Violation, check_flat, require
from soak.faults import DEADLY_FAULTS, Mischief
from soak.site import Site

FAULT_INTERVAL = 1.5
LEAST_FAULTS_PER_SECOND = 500 / 1800
LONG_SOAK_SECONDS = 1200
HEALING_SECONDS = 120
LINGER_SECONDS = 60
TRIM_SECONDS = 3
STOPPING_SECONDS = 20


class Half(NamedTuple):
    tasks: Counter
    quarters: list
    at_rest: dict
    workers_started: int


class User(threading.Thread):
    """Repeats a campaign. The ledger of a round that goes wrong is kept."""

    def __init__(self, site, campaign, seed):
        super().__init__(daemon=True)
        self.site, self.campaign, self.dice = site, campaign, random.Random(seed)
        self.goes_on, self.tasks, self.error = True, 0, None
        self.start()

    def run(self):
        while self.goes_on or self.tasks == 0:
            self.ledger = (
                self.site.cluster.work / f"{self.campaign.__name__}-{next(self.site.numbers)}"
            )
            self.ledger.mkdir()
            try:
                self.tasks += self.campaign(self.site, self.ledger, self.dice)
            except Exception as error:
                self.error = f"{self.ledger.name}: {error!r}"
                return
            if self.site.is_closed:
                return
            shutil.rmtree(self.ledger)
            time.sleep(0.3)


def look_after(mischief, users):
    time.sleep(0.05)
    mischief.tend()
    for user in users:
        require(user.error is None, user.error)


def torment(site, mischief, users, seconds, spares_server):
    """Gives readings of memory, for each process."""
    readings = defaultdict(list)
    start = next_fault = time.monotonic()
    while time.monotonic() < start + seconds:
        look_after(mischief, users)
        if time.monotonic() < next_fault:
            continue
        next_fault += mischief.dice.uniform(0, 2 * FAULT_INTERVAL)
        mischief.strike(spares_server)
        for name, megabytes in site.megabytes().items():
            readings[name].append(megabytes)
    return readings


def rest(site, mischief, users, seconds):
    """Lets all rounds and faults end. What a process holds after that is no work under way."""
    for user in users:
        user.goes_on = False
    deadline = time.monotonic() + HEALING_SECONDS
    while (busy := [user.ledger.name for user in users if user.is_alive()]) or mischief.in_force:
        if time.monotonic() > deadline:
            raise Violation(f"{busy} are stuck:\n{site.run('why').stdout}")
        look_after(mischief, users)
    time.sleep(seconds)
    look_after(mischief, users)
    return site.megabytes()


def run_half(site, mischief, seconds, deadly_quarters, rest_seconds):
    users = [User(site, campaign, mischief.dice.random()) for campaign in CAMPAIGNS]
    quarters = [
        torment(site, mischief, users, seconds / 2, spares_server=quarter >= deadly_quarters)
        for quarter in range(2)
    ]
    at_rest = rest(site, mischief, users, rest_seconds)
    tasks = Counter()
    for user in users:
        tasks[user.campaign.__name__.replace("_", " ")] += user.tasks
    return Half(tasks, quarters, at_rest, site.workers_started)


def check_memory(first, second, minutes):
    print(f"In the second half, {second.workers_started - first.workers_started} workers started")
    for name in second.at_rest:
        at_rest = first.at_rest[name], second.at_rest[name]
        lows = [sorted(each[name])[len(each[name]) // 10] for each in second.quarters]
        figures = "{:.2f} and {:.2f} MB at rest, {:.2f} and {:.2f} at its lows under load"
        print(f"Memory of {name}:", figures.format(*at_rest, *lows))
        check_flat(name, at_rest, lows, minutes)


def wind_down(site):
    jobs = [job["name"] for job in site.persist("job", "list", "--all")]
    submitted = ("array", "sprints", "graph", "stream", "staged")
    strays = [name for name in jobs if name.startswith(submitted)]
    require(not strays, f"submits that failed have made jobs: {strays}")
    site.persist("server", "stop")
    deadline = time.monotonic() + STOPPING_SECONDS
    while left := site.survivors():
        require(time.monotonic() < deadline, f"these processes are left: {left}")
        time.sleep(0.2)


def soak(base, seconds, seed, left_out):
    is_long = seconds >= LONG_SOAK_SECONDS
    # A long soak is judged so finely that the server must have warmed up by the middle,
    # and must have dropped what it still had to send to peers that vanished.
    deadly_quarters, rest_seconds = (
        (1, LINGER_SECONDS + TRIM_SECONDS) if is_long else (2, TRIM_SECONDS)
    )
    with Lab(hosts=4, rails=2) as lab, contextlib.closing(Site(base, lab)) as site:
        mischief = Mischief(site, random.Random(seed), left_out)
        first = run_half(site, mischief, seconds / 2, deadly_quarters, rest_seconds)
        second = run_half(site, mischief, seconds / 2, 0, rest_seconds)
        wind_down(site)
    tasks = first.tasks + second.tasks
    for noun, counts in (("faults", mischief.counts), ("tasks", tasks)):
        parts = ", ".join(f"{count} {kind}" for kind, count in sorted(counts.items()))
        print(f"{counts.total()} {noun}: {parts}")
    require(mischief.counts.total() >= seconds * LEAST_FAULTS_PER_SECOND, "too few faults struck")
    check_memory(first, second, seconds / 60)


def main():
    parser = argparse.ArgumentParser(prog="scripts/soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
    parser.add_argument("--no-kills", action="store_true", help="so that no records are added")
    args = parser.parse_args()
    if args.minutes < 1:
        parser.error("--minutes must be 1 or more")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the hosts are taken down.
    base = Path(tempfile.mkdtemp(prefix="soak-"))
    print(f"Seed {args.seed}, in {base}", flush=True)
    try:
        soak(base, 60 * args.minutes, args.seed, DEADLY_FAULTS if args.no_kills else ())
    except Violation as violation:
        sys.exit(f"A promise is broken: {violation}\nThe logs and ledgers are kept.")
    shutil.rmtree(base)
    print("All promises held.")


if __name__ == "__main__":
    main()
