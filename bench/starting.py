"""Real tasks on one worker, beside other ways to run them."""

import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from alone import measure_alone
from report import Row, seconds_for, spread
from testbed import Testbed, testbed

SILENT = ("--stdout=none", "--stderr=none")
Seconds = dict[str, list[float]]


def race(contenders: dict[str, Callable[[], float]], rounds: int) -> Seconds:
    seconds: Seconds = {name: [] for name in contenders}
    order = list(contenders)
    for _ in range(rounds):
        order = order[1:] + order[:1]
        for name in order:
            seconds[name].append(contenders[name]())
    return seconds


def lead(seconds: Seconds, ours: str, peer: str, least: float | None) -> Row:
    ratios = [theirs / own for own, theirs in zip(seconds[ours], seconds[peer], strict=True)]
    row = Row(f"{ours}, as a ratio to {peer}", spread(ratios, ".2f"))
    if least is not None:
        row.target, row.is_met = f"{least:g} or more", statistics.median(ratios) >= least
    return row


def timed(bed: Testbed, *args: str) -> Callable[[], float]:
    return lambda: seconds_for(lambda: bed.run(*args))


def hyperqueue(program: Path, *args: object) -> Callable[[], float]:
    return lambda: measure_alone(program.parent.parent, "hq_peer.py", *args)


def require_success(bed: Testbed) -> None:
    states = set(bed.run("job", "list", "--all").split()[1::2])
    if states != {"FINISHED"}:
        sys.exit(f"not every task succeeded: {states}")


def spawn_rate(program: Path, tasks: int, rounds: int) -> Iterator[Row]:
    slots = len(os.sched_getaffinity(0))
    array = f"--array=1-{tasks}"

    def tool(*command: object, share: int = 1) -> Callable[[], float]:
        words, lines = list(map(str, command)), b"x\n" * (tasks // share)
        return lambda: share * seconds_for(lambda: subprocess.run(words, input=lines, check=True))

    with testbed(program) as bed:
        bed.add_worker(slots)
        contenders = {
            "`towline submit`": timed(bed, "submit", "--wait", array, *SILENT, "/bin/true"),
            "`towline run`": timed(bed, "run", array, "/bin/true"),
            "the bare loop": tool(program.with_name("bench_spawn"), "/bin/true", tasks, slots),
            "`xargs`": tool("xargs", f"-P{slots}", "-n1", "/bin/true"),
            "HyperQueue": hyperqueue(program, "array", slots, tasks, "/bin/true"),
            "GNU parallel": tool(
                "parallel", "--plain", "--ungroup", f"-j{slots}", "/bin/true", share=10
            ),
        }
        seconds = race(contenders, rounds)
        require_success(bed)
    for name, each in seconds.items():
        yield Row(f"Tasks per second: {name}", spread([tasks / one for one in each], ".0f"))
    for peer, least in {
        "the bare loop": 0.9,
        "`xargs`": 1,
        "HyperQueue": 1.5,
        "GNU parallel": 8,
    }.items():
        yield lead(seconds, "`towline submit`", peer, least)
    yield lead(seconds, "`towline run`", "`xargs`", 0.9)


def short_sleeps(program: Path, rounds: int) -> Iterator[Row]:
    slots, tasks, length = 64, 6400, 0.01
    sleep = ("/bin/sleep", str(length))
    with testbed(program) as bed:
        bed.add_worker(slots)
        loop = [str(program.with_name("bench_spawn")), sleep[0], str(tasks), str(slots), sleep[1]]
        contenders = {
            "Towline": timed(bed, "submit", "--wait", f"--array=1-{tasks}", *SILENT, *sleep),
            "the bare loop": lambda: seconds_for(lambda: subprocess.run(loop, check=True)),
            "HyperQueue": hyperqueue(program, "array", slots, tasks, *sleep),
        }
        seconds = race(contenders, rounds)
        require_success(bed)
    for name, each in seconds.items():
        shares = [100 * tasks * length / slots / one for one in each]
        row = Row(f"10 ms sleeps on 64 slots, % of the ideal: {name}", spread(shares, ".0f"))
        if name == "Towline":
            row.target, row.is_met = "90 or more", statistics.median(shares) >= 90
        yield row
    yield lead(seconds, "Towline", "the bare loop", None)
    yield lead(seconds, "Towline", "HyperQueue", 1)


def chain(program: Path, rounds: int) -> Iterator[Row]:
    tasks = 1000
    with testbed(program) as bed:
        bed.add_worker(2)
        task = '[[task]]\nid = {}\ndeps = {}\ncommand = ["/bin/true"]\n'
        task += 'stdout = "none"\nstderr = "none"\n'
        links = (task.format(number, [number - 1] if number else []) for number in range(tasks))
        (bed.directory / "chain.toml").write_text("".join(links))
        submit, wait = (
            timed(bed, "job", "submit-file", "chain.toml"),
            timed(bed, "job", "wait", "last"),
        )
        contenders = {
            "Towline": lambda: submit() + wait(),
            "HyperQueue": hyperqueue(program, "chain", 2, tasks, "/bin/true"),
        }
        seconds = race(contenders, rounds)
        require_success(bed)
    for name, each in seconds.items():
        yield Row(f"A chain of 1,000 tasks, s: {name}", spread(each, ".2f"))
    yield lead(seconds, "Towline", "HyperQueue", 1)


def one_submit(program: Path, rounds: int) -> Iterator[Row]:
    with testbed(program) as bed:
        times = [1000 * timed(bed, "submit", "true")() for _ in range(10 * rounds)]
    yield Row(
        "`towline submit true`, ms",
        spread(times, ".1f"),
        "10 or less",
        statistics.median(times) <= 10,
    )
