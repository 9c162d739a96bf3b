"""Measures Towline, beside a peer where there is one. docs/performance.md has the method."""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from calls import python_calls
from lanes import lanes
from leases import leases
from mpi import mpi
from overhead import array_dispatch, graph_dispatch, idle
from packing import packing
from report import Row, seconds_for, spread
from scale import large_cluster, large_graph, overloaded_cluster
from starting import chain, one_submit, short_sleeps, spawn_rate
from testbed import resident_bytes_of, testbed
from watching import watching


def waiting_array(program: Path) -> Iterator[Row]:
    with testbed(program) as bed:
        bed.run("submit", "true")
        before = resident_bytes_of(bed.server)
        bed.run("submit", "--array=1-10000000", "true")
        bed.run("job", "list")
        added = (resident_bytes_of(bed.server) - before) / 1e6
    yield Row(
        "Server memory added by 10 million waiting tasks, MB",
        f"{added:.2f}",
        "under 10",
        added < 10,
    )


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
    yield Row(
        "From SIGKILL of a worker to its task running elsewhere, s",
        spread(times, ".3f"),
        "under 2",
        max(times) < 2,
    )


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
    yield Row(
        "Life of a worker with a wrong key, s", spread(times, ".3f"), "under 1", max(times) < 1
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path)
    parser.add_argument("--tasks", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=float, default=60, help="to keep the large cluster busy")
    parser.add_argument("--mixes", type=int, default=200)
    parser.add_argument("--only", action="append", help="a measurement's name; can be repeated")
    args = parser.parse_args()

    measurements = {
        "spawn": spawn_rate(args.program, args.tasks, args.rounds),
        "sleeps": short_sleeps(args.program, args.rounds),
        "chain": chain(args.program, max(1, args.rounds // 5)),
        "submit": one_submit(args.program, args.rounds),
        "dispatch": array_dispatch(args.program),
        "graph-dispatch": graph_dispatch(args.program),
        "idle": idle(args.program, args.seconds),
        "array": waiting_array(args.program),
        "failover": failover(args.program, args.rounds),
        "key": wrong_key(args.program, args.rounds),
        "leases": leases(args.program, args.rounds),
        "calls": python_calls(args.program, args.rounds),
        "graph": large_graph(args.program),
        "cluster": large_cluster(args.program, args.seconds, 5),
        "overload": overloaded_cluster(args.program, args.seconds),
        "watching": watching(args.program, args.rounds),
        "packing": packing(args.program, args.mixes),
        "lanes": lanes(args.program, args.rounds),
        "mpi": mpi(args.program, args.rounds),
    }
    if unknown := set(args.only or ()) - set(measurements):
        parser.error(f"{unknown.pop()} is not one of: {', '.join(measurements)}")

    print("| Measure | Median (range) | Target |\n|---|---|---|")
    all_met = True
    for rows in (measurements[name] for name in args.only or measurements):
        for row in rows:
            target = row.target if row.is_met else f"{row.target}, MISSED"
            print(f"| {row.measure} | {row.result} | {target} |", flush=True)
            all_met = all_met and row.is_met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
