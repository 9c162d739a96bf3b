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

from lab.hosts import Lab

from soak.campaigns import CAMPAIGNS
from soak.checker import Violation, check_flat, require
from soak.faults import DEADLY_FAULTS, Mischief
from soak.site import VETERAN, Site

FAULT_INTERVAL = 1.5
LEAST_FAULTS_PER_SECOND = 500 / 1800
LONG_SOAK_SECONDS = 1200
HEALING_SECONDS = 120
STOPPING_SECONDS = 20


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


def torment(site, mischief, users, seconds):
    """Gives readings for each quarter. The server is not killed in the last two."""
    # A long soak is judged so finely that the server must also have warmed up before those.
    quarters_with_kills = 1 if seconds >= LONG_SOAK_SECONDS else 2
    samples = defaultdict(list)
    start = next_fault = time.monotonic()
    while (quarter := int(4 * (time.monotonic() - start) / seconds)) < 4:
        look_after(mischief, users)
        if time.monotonic() < next_fault:
            continue
        next_fault += mischief.dice.uniform(0, 2 * FAULT_INTERVAL)
        mischief.strike(spares_server=quarter >= quarters_with_kills)
        for name, process in (("the server", site.server), ("a worker", site.workers[VETERAN])):
            if process.poll() is None:
                samples[name, quarter].append(site.megabytes_of(process))
        samples["workers", quarter].append(site.workers_started)
    return samples


def check_memory(samples, minutes):
    """By the lowest tenth of the readings. A leak lifts those too, and files under way do not."""

    def last_two(name, tenths):
        return [
            sorted(each)[len(each) * tenths // 10] for each in (samples[name, 2], samples[name, 3])
        ]

    before, after = last_two("workers", 5)
    print(f"From the third quarter to the last, {after - before:.0f} workers were started")
    for name in ("the server", "a worker"):
        lows, medians = last_two(name, 1), last_two(name, 5)
        figures = "{:.2f} and {:.2f} MB at its lows, {:.2f} and {:.2f} in the median"
        print(f"Memory of {name} in those:", figures.format(*lows, *medians))
        check_flat(name, *lows, minutes)


def wind_down(site, mischief, users):
    for user in users:
        user.goes_on = False
    deadline = time.monotonic() + HEALING_SECONDS
    while (busy := [user.ledger.name for user in users if user.is_alive()]) or mischief.in_force:
        if time.monotonic() > deadline:
            raise Violation(f"{busy} are stuck:\n{site.run('why').stdout}")
        look_after(mischief, users)
    look_after(mischief, users)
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
    with Lab(hosts=4, rails=2) as lab, contextlib.closing(Site(base, lab)) as site:
        dice = random.Random(seed)
        users = [User(site, campaign, dice.random()) for campaign in CAMPAIGNS]
        mischief = Mischief(site, dice, left_out)
        samples = torment(site, mischief, users, seconds)
        wind_down(site, mischief, users)
    tasks = Counter()
    for user in users:
        tasks[user.campaign.__name__.replace("_", " ")] += user.tasks
    for noun, counts in (("faults", mischief.counts), ("tasks", tasks)):
        parts = ", ".join(f"{count} {kind}" for kind, count in sorted(counts.items()))
        print(f"{counts.total()} {noun}: {parts}")
    require(mischief.counts.total() >= seconds * LEAST_FAULTS_PER_SECOND, "too few faults struck")
    check_memory(samples, seconds / 60)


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
