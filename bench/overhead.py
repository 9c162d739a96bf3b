"""What the server spends on each task and each worker, with workers that run nothing."""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

from report import Row, seconds_for
from scale import GRAPH_TASKS, count_tasks, write_graph
from testbed import Testbed, cpu_seconds_of, resident_bytes_of, testbed

ARRAY_TASKS = 10_000_000
DISPATCH_WORKERS = 32


def at_most(measure: str, value: float, most: float, form: str = ".1f") -> Row:
    return Row(measure, f"{value:{form}}", f"{most:g} or less", value <= most)


def microseconds_per_task(bed: Testbed, tasks: int) -> float:
    before = cpu_seconds_of(bed.server)
    bed.add_fleet(DISPATCH_WORKERS, 0)
    bed.run("job", "wait", "last")
    seconds = cpu_seconds_of(bed.server) - before
    if count_tasks(bed, "finished") != tasks:
        sys.exit("not every task finished")
    return 1e6 * seconds / tasks


def array_dispatch(program: Path) -> Iterator[Row]:
    with testbed(program) as bed:
        bed.run("submit", f"--array=1-{ARRAY_TASKS}", "true")
        empty = resident_bytes_of(bed.server)
        cost = microseconds_per_task(bed, ARRAY_TASKS)
        size = (resident_bytes_of(bed.server) - empty) / ARRAY_TASKS
        bed.run("worker", "stop", "all")
        bed.crash_server()
        restart = seconds_for(bed.start_server)
    yield at_most("Server cpu for a task of an array, µs", cost, 2)
    yield at_most("Server memory for a finished task of an array, bytes", size, 64, ".0f")
    yield at_most("Restart with 10 million finished tasks, s", restart, 3)


def graph_dispatch(program: Path) -> Iterator[Row]:
    with testbed(program) as bed:
        write_graph(bed.directory / "graph.toml")
        empty = resident_bytes_of(bed.server)
        bed.run("job", "submit-file", "graph.toml")
        size = (resident_bytes_of(bed.server) - empty) / GRAPH_TASKS
        cost = microseconds_per_task(bed, GRAPH_TASKS)
    yield at_most("Server cpu for a task of a graph, µs", cost, 5)
    yield at_most("Server memory for a waiting task of a graph, bytes", size, 250, ".0f")


def idle(program: Path, seconds: float) -> Iterator[Row]:
    with testbed(program) as bed:
        worker = bed.add_worker(2)
        bed.run("submit", "--wait", "--stdout=none", "--stderr=none", "true")
        processes = (bed.server, worker)
        before = sum(map(cpu_seconds_of, processes))
        time.sleep(seconds)
        share = 100 * (sum(map(cpu_seconds_of, processes)) - before) / seconds
        megabytes = sum(map(resident_bytes_of, processes)) / 1e6
    yield at_most("An idle server and worker, % of a core", share, 0.1, ".3f")
    yield at_most("Their memory, MB", megabytes, 30)
