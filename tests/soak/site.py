"""A server and its workers on four test hosts, with the journal on a disk that can be filled."""

import contextlib
import itertools
import json
import subprocess
import sys
import time
from pathlib import Path

from lab.cluster import PROGRAM, Cluster
from lab.gpus import Gpus
from lab.python import import_paths

from soak.checker import require

SERVER_HOST = 1
VETERAN = "veteran"  # It is never killed, so that a leak would show.
IMPATIENT = "impatient"  # Faults can outlast its timeout, so it may be lost at any time.
IMPATIENT_HOST, PATIENCE = 4, 6
POSTS = {
    VETERAN: (2, "--cpus=6", "--resource=near=sum(6)"),
    "plain": (3, "--cpus=6", "--resource=near=sum(6)"),
    "distant": (3, "--cpus=4", "--no-shared-disk", "--resource=distant=sum(4)"),
    "gpus": (SERVER_HOST, "--cpus=3"),
    IMPATIENT: (IMPATIENT_HOST, "--cpus=4", f"--reconnect-timeout={PATIENCE}s"),
}
LONGEST_OUTAGE = 120


class Site:
    def __init__(self, base, lab):
        self.lab = lab
        self.cluster = cluster = Cluster(base)
        cluster.prefix = lab.on(SERVER_HOST)
        cluster.env["PYTHONPATH"] = ":".join(import_paths())
        self.gpus = Gpus(base / "gpus", PROGRAM)
        self.disk = base / "disk"
        self.disk.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "none", self.disk], check=True)
        self.numbers = itertools.count(1)
        self.killed = set()
        self.workers = {}
        self.workers_started = 0
        self.is_closed = False
        self.start_server()
        self.persist("server", "wait")
        for post in POSTS:
            self.start_worker(post)

    def start_server(self):
        flags = [f"--host=h{SERVER_HOST}", f"--journal={self.disk}/journal"]
        self.server = self.cluster.spawn("server", "start", *flags)

    def start_worker(self, post):
        host, *flags = POSTS[post]
        name = f"{post}-{next(self.numbers)}"
        flags += ["--recovery-interval=1s", f"--work-dir={self.cluster.base / name}"]
        doom = self.cluster.base / f"doom-{name}"
        env = {"SOAK_WORKER": name, "SOAK_DOOM": str(doom)}
        env |= self.gpus.env if post == "gpus" else {}
        worker = self.cluster.spawn("worker", "start", *flags, env=env, prefix=self.lab.on(host))
        worker.name, worker.doom = name, doom
        if post == IMPATIENT:
            self.killed.add(name)
        self.workers[post] = worker
        self.workers_started += 1

    def run(self, *args, **options):
        return self.cluster.run(*args, status=None, timeout=5 * LONGEST_OUTAGE, **options)

    def persist(self, *args):
        """As a user would. Gives the command's JSON."""
        deadline = time.monotonic() + LONGEST_OUTAGE
        while (result := self.run("--output-mode=json", *args)).returncode != 0:
            require(time.monotonic() < deadline, f"{args} keeps failing: {result.stdout}")
            time.sleep(0.3)
        return json.loads(result.stdout or "null")

    def python(self, *args):
        return self.run(*args, program=sys.executable)

    def megabytes_of(self, process):
        """Without mapped files, whose pages come and go."""
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(status.split("RssAnon:")[1].split()[0]) * 1024 / 1e6

    def survivors(self):
        """The processes that have our server's directory in their environment."""
        mark = f"TOWLINE_SERVER_DIR={self.cluster.dir}\0".encode()
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if mark in (process / "environ").read_bytes():
                    found.append((process / "cmdline").read_text().replace("\0", " "))
        return found

    def close(self):
        self.is_closed = True
        for process in self.cluster.processes:
            process.kill()
            process.wait()
        subprocess.run(["umount", "--lazy", self.disk], check=True)
