"""How soon a fault is over."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from report import Row, all_under, seconds_for
from testbed import testbed

CROWD = 5000


def failover(program: Path, rounds: int) -> Iterator[Row]:
    with testbed(program) as bed:
        log = bed.directory / "starts"
        log.touch()

        def await_starts(count: int) -> None:
            while len(log.read_text()) < count:
                time.sleep(0.001)

        worker = bed.add_worker(1)
        bed.run("submit", "--crash-limit=unlimited", "sh", "-c", "echo >> starts; exec sleep 1000")
        await_starts(1)
        times = []
        for kills in range(1, rounds + 1):
            doomed, worker = worker, bed.add_worker(1)
            start = time.monotonic()
            doomed.kill()
            await_starts(kills + 1)
            times.append(time.monotonic() - start)
    yield all_under("From SIGKILL of a worker to its task running elsewhere, s", times, 2, ".3f")


def wrong_key(program: Path, rounds: int) -> Iterator[Row]:
    with testbed(program) as bed:
        access = json.loads((bed.directory / "hq-current/access.json").read_text())
        access["worker"]["secret_key"] = "0" * 64
        (bed.directory / "wrong").mkdir()
        (bed.directory / "wrong/access.json").write_text(json.dumps(access))

        def be_refused() -> None:
            command = [str(program), f"--server-dir={bed.directory}/wrong", "worker", "start"]
            if b"rejected our key" not in subprocess.run(command, capture_output=True).stderr:
                sys.exit("a wrong key was not refused as such")

        times = [seconds_for(be_refused) for _ in range(rounds)]
    yield all_under("Life of a worker with a wrong key, s", times, 1, ".3f")


def crowd(program: Path, rounds: int) -> Iterator[Row]:
    def come_and_come_back() -> tuple[float, float]:
        with testbed(program) as bed:
            start = time.monotonic()
            bed.add_fleet(CROWD, 0, "wait")
            bed.run("worker", "wait", str(CROWD))
            registered = time.monotonic()
            bed.crash_server()
            bed.start_server()
            bed.run("worker", "wait", str(CROWD))
            back = time.monotonic()
            if len(bed.run("worker", "list", "--all").splitlines()) != CROWD:
                sys.exit("some workers came back as new ones")
        return registered - start, back - registered

    first, again = map(list, zip(*(come_and_come_back() for _ in range(rounds)), strict=True))
    yield all_under(f"Until {CROWD:,} workers have registered, s", first, 20, ".1f")
    yield all_under("From a crash of the server until all are back, s", again, 20, ".1f")
