"""What the server spends on each task and each worker, with workers that run nothing."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from report import Row, at_most, seconds_for
from scale import GRAPH_TASKS, write_graph
from testbed import (
    Testbed,
    anonymous_bytes_of,
    cpu_seconds_of,
    peak_bytes_of,
    resident_bytes_of,
    testbed,
)

ARRAY_TASKS = 10_000_000
DISPATCH_WORKERS = 32
IDLE_SECONDS = 60
TRIM_SECONDS = 3  # For the server to give back what it has freed.
WAVES, WAVE_WORKERS, WAVE_SECONDS = 20, 200, 3


def microseconds_per_task(bed: Testbed, tasks: int) -> float:
    before = cpu_seconds_of(bed.server)
    bed.add_fleet(DISPATCH_WORKERS, 0)
    bed.run("job", "wait", "last")
    seconds = cpu_seconds_of(bed.server) - before
    bed.require_success()
    return 1e6 * seconds / tasks


def swell_of_forgetting(bed: Testbed) -> float:
    """The compaction that follows replays the job, so its memory must be given back first."""
    bed.run("submit", "true")  # A later job keeps the heap from shrinking by itself.
    before = resident_bytes_of(bed.server)
    bed.run("job", "forget", "1")
    bed.run("journal", "prune")
    return peak_bytes_of(bed.server) / before


def array_dispatch(program: Path, rounds: int) -> Iterator[Row]:
    costs, sizes, restarts, swells = [], [], [], []
    for _ in range(rounds):
        with testbed(program) as bed:
            bed.run("submit", f"--array=1-{ARRAY_TASKS}", "true")
            empty = resident_bytes_of(bed.server)
            costs.append(microseconds_per_task(bed, ARRAY_TASKS))
            sizes.append((resident_bytes_of(bed.server) - empty) / ARRAY_TASKS)
            bed.run("worker", "stop", "all")
            bed.crash_server()
            restarts.append(seconds_for(bed.start_server))
            bed.require_success()
            swells.append(swell_of_forgetting(bed))
    yield at_most("Server cpu for a task of an array, µs", costs, 2)
    yield at_most("Server memory for a finished one, bytes", sizes, 64, ".0f")
    yield at_most("Answering after a crash with 10 million of them, s", restarts, 3, ".1f")
    yield at_most("Peak memory during `job forget` of those, as a ratio to before", swells, 2)


def graph_dispatch(program: Path, rounds: int) -> Iterator[Row]:
    costs, sizes = [], []
    for _ in range(rounds):
        with testbed(program) as bed:
            write_graph(bed.directory / "graph.toml")
            empty = resident_bytes_of(bed.server)
            bed.run("job", "submit-file", "graph.toml")
            sizes.append((resident_bytes_of(bed.server) - empty) / GRAPH_TASKS)
            costs.append(microseconds_per_task(bed, GRAPH_TASKS))
    yield at_most("Server cpu for a task of a graph, µs", costs, 5)
    yield at_most("Server memory for a waiting one, bytes", sizes, 250, ".0f")


def waiting_array(program: Path) -> Iterator[Row]:
    with testbed(program) as bed:
        bed.run("submit", "true")
        before = resident_bytes_of(bed.server)
        bed.run("submit", f"--array=1-{ARRAY_TASKS}", "true")
        bed.run("job", "list")
        added = (resident_bytes_of(bed.server) - before) / 1e6
    yield at_most("Server memory added by 10 million waiting tasks, MB", [added], 10)


def bytes_after_wave(bed: Testbed) -> int:
    job = bed.run("submit", "--array=1-1000000", "--cpus=16", "true").strip()
    fleet = bed.add_fleet(WAVE_WORKERS, 1)
    bed.run("worker", "wait", str(WAVE_WORKERS))
    time.sleep(WAVE_SECONDS)
    bed.run("job", "cancel", job)
    bed.run("worker", "stop", "all")
    fleet.wait()
    bed.run("job", "forget", job)
    time.sleep(TRIM_SECONDS)
    return anonymous_bytes_of(bed.server)


def turnover(program: Path) -> Iterator[Row]:
    with testbed(program) as bed:
        sizes = [bytes_after_wave(bed) for _ in range(WAVES)][WAVES // 2 :]
    slope = statistics.linear_regression(range(len(sizes)), sizes).slope
    yield at_most(
        "Server memory for a worker that has left, bytes", [slope / WAVE_WORKERS], 1000, ".0f"
    )


def idle(program: Path) -> Iterator[Row]:
    with testbed(program) as bed:
        worker = bed.add_worker(2)
        bed.run("submit", "--wait", "--stdout=none", "--stderr=none", "true")
        processes = (bed.server, worker)
        before = sum(map(cpu_seconds_of, processes))
        time.sleep(IDLE_SECONDS)
        share = 100 * (sum(map(cpu_seconds_of, processes)) - before) / IDLE_SECONDS
        megabytes = sum(map(resident_bytes_of, processes)) / 1e6
    yield at_most("An idle server and worker, % of a core", [share], 0.1, ".3f")
    yield at_most("Their memory, MB", [megabytes], 30, ".0f")
