"""A thousand workers, and a million tasks in one graph."""

import json
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from report import Row, seconds_for
from testbed import Testbed, peak_bytes_of, testbed

WORKERS = 1000
SHAPES = 1000
BUSY_SECONDS = 60
TASKS = 10_000_000
GRAPH_TASKS = 1_000_000


def longest_step_ms(bed: Testbed) -> float:
    bed.run("server", "debug-dump", "dump.json")
    dump = json.loads((bed.directory / "dump.json").read_text())
    return float(dump["tako"]["longest_step_seconds"]) * 1000


def submit_shapes(bed: Testbed) -> None:
    dice = random.Random(1)
    for shape in range(SHAPES):
        cpus = dice.choice([1, 1, 2, 3, 4, 6, 8, 12, 16, 32])
        memory = 1000 * dice.randint(cpus, 6 * cpus) + shape  # No two are the same.
        flags = [f"--cpus={cpus}", f"--resource=mem={memory}", f"--priority={dice.randint(0, 3)}"]
        if dice.random() < 0.15:
            flags.append(f"--resource=gpus={dice.choice([0.5, 1, 2, 4])}")
        bed.run("submit", f"--array=1-{TASKS // SHAPES}", *flags, "true")


def count_tasks(bed: Testbed, state: str) -> int:
    command = [*bed.command()[:2], "--output-mode=json", "job", "list", "--all"]
    return sum(job["task_stats"][state] for job in json.loads(subprocess.check_output(command)))


def large_cluster(program: Path, task_seconds: int) -> Iterator[Row]:
    with testbed(program) as bed:
        submit_shapes(bed)
        fleet = bed.add_fleet(WORKERS, task_seconds)
        list_jobs = [*bed.command()[:2], "job", "list"]
        times: list[float] = []
        start = time.monotonic()
        while time.monotonic() - start < BUSY_SECONDS and fleet.poll() is None:
            began = time.monotonic()
            listing = subprocess.check_output(list_jobs)
            times.append(1000 * (time.monotonic() - began))
            if b"RUNNING" not in listing and b"WAITING" not in listing:
                break
            time.sleep(0.05)
        elapsed = time.monotonic() - start
        finished = count_tasks(bed, "finished")
        lost = WORKERS - bed.run("worker", "list").count("RUNNING")
        longest = longest_step_ms(bed)

    times.sort()
    median, slow = times[len(times) // 2], times[len(times) * 99 // 100]
    yield Row(
        f"{WORKERS:,} workers with tasks of {task_seconds} s: tasks finished",
        f"{finished:,} in {elapsed:.0f} s",
        is_met=finished > 0,
    )
    yield Row(
        "`job list` meanwhile, ms",
        f"{median:.0f}, and {slow:.0f} at the 99th percentile",
        "under 50 at the 99th",
        slow < 50,
    )
    yield Row("Longest step of the server's loop, ms", f"{longest:.1f}", "under 20", longest < 20)
    yield Row("Workers lost", str(lost), "0", lost == 0)


def overloaded_cluster(program: Path) -> Iterator[Row]:
    """More results than the server has time for. Only losing a worker counts as a miss."""
    *timed, lost = large_cluster(program, 1)
    yield from (Row(row.measure, row.result) for row in timed)
    yield lost


def write_graph(path: Path, tasks: int = GRAPH_TASKS) -> None:
    """Layers of a thousand tasks, each with a command of its own and two dependencies."""
    with path.open("w") as file:
        for task in range(tasks):
            file.write(f'[[task]]\nid = {task}\ncommand = ["./step", "input-{task}"]\n')
            if task > 1000:
                file.write(f"deps = [{task - 1000}, {task - 1001}]\n")


def large_graph(program: Path) -> Iterator[Row]:
    with testbed(program) as bed:
        write_graph(bed.directory / "graph.toml")
        seconds = seconds_for(lambda: bed.run_unheard("job", "submit-file", "graph.toml"))
        if count_tasks(bed, "waiting") != GRAPH_TASKS:
            sys.exit("the graph was not submitted")
        server_mb, client_mb = peak_bytes_of(bed.server) / 1e6, bed.largest_command_bytes / 1e6
        longest = longest_step_ms(bed)
    yield Row(
        "Submitting a graph of a million tasks, s", f"{seconds:.1f}", "under 10", seconds < 10
    )
    yield Row(
        "Peak memory for it, MB",
        f"{server_mb:.0f} in the server, {client_mb:.0f} in the command",
        "under 400 together",
        server_mb + client_mb < 400,
    )
    yield Row("Longest step meanwhile, ms", f"{longest:.1f}", "under 20", longest < 20)
