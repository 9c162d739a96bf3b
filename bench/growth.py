"""What ten times as much costs."""

import functools
import itertools
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from report import Row, at_most, race, ratios, seconds_for
from scale import write_graph
from testbed import Testbed, testbed

WORKERS = 32
MEGABYTE_TASK = ("head", "-c", "1000000", "/dev/zero")
SUBMIT_JOBS = """
import sys, towline
client = towline.Client(sys.argv[1])
for _ in range(int(sys.argv[2])):
    job = towline.Job()
    job.program(["true"])
    client.submit(job)
"""


def run_all(bed: Testbed) -> None:
    bed.add_fleet(WORKERS, 0)
    bed.run("job", "wait", "all")
    bed.require_success()


def array(bed: Testbed, tasks: int) -> None:
    bed.run("submit", f"--array=1-{tasks}", "true")
    run_all(bed)


def graph(bed: Testbed, _tasks: int) -> None:
    bed.run_unheard("job", "submit-file", "graph.toml")
    run_all(bed)


def jobs(bed: Testbed, count: int) -> None:
    env = {"PYTHONPATH": str(bed.program.parent.parent / "python")}
    command = [sys.executable, "-c", SUBMIT_JOBS, str(bed.directory), str(count)]
    subprocess.run(command, env=env, check=True)
    run_all(bed)


def workers(bed: Testbed, count: int) -> None:
    bed.add_fleet(count, 0, "wait")  # So many at once are more handshakes than the server admits.
    bed.run("worker", "wait", str(count))
    bed.run("submit", "--wait", f"--array=1-{100 * count}", "true")


def printed(bed: Testbed, megabytes: int) -> None:
    bed.run_unheard("run", f"--array=1-{megabytes}", *MEGABYTE_TASK)


def streamed(bed: Testbed, megabytes: int) -> None:
    bed.run("submit", "--wait", "--stream=log", f"--array=1-{megabytes}", *MEGABYTE_TASK)
    bed.run_unheard("output-log", "log", "cat", "1", "stdout")


LOADS: list[tuple[str, Callable[[Testbed, int], None], int]] = [
    ("tasks in an array", array, 200_000),
    ("tasks in a graph", graph, 40_000),
    ("jobs", jobs, 1000),
    ("workers", workers, 300),
    ("MB of output through `run`", printed, 100),
    ("MB of output through `--stream`", streamed, 100),
]


def claim_page_cache(directory: Path, megabytes: int) -> None:
    """A virtual machine hands idle memory back to its host, and is slow to touch it again.

    Only the larger run would need such memory, and `dd` too takes 60 times as long then.
    """
    with tempfile.TemporaryFile(dir=directory) as file:
        file.writelines(itertools.repeat(bytes(1_000_000), megabytes))


def cost(program: Path, load: Callable[[Testbed, int], None], size: int) -> tuple[float, float]:
    with testbed(program) as bed:
        if load is graph:
            write_graph(bed.directory / "graph.toml", size)
        if load in (printed, streamed):
            bed.add_worker(2)
        if load is streamed:
            claim_page_cache(bed.directory, size * 3 // 2)
        seconds = seconds_for(lambda: load(bed, size))
        return seconds, bed.peak_bytes()


def tenfold(program: Path, rounds: int) -> Iterator[Row]:
    for name, load, size in LOADS:
        sizes = {
            str(each): functools.partial(cost, program, load, each) for each in (size, 10 * size)
        }
        small, large = (list(zip(*costs, strict=True)) for costs in race(sizes, rounds).values())
        for column, what in enumerate((f"From {size:,} {name} to {10 * size:,}: time", "Memory")):
            yield at_most(what, ratios(list(large[column]), list(small[column])), 12, ".1f")
